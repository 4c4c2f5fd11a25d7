<mujoco model="puck">
  <option timestep="0.01"/>
  <worldbody>
    <light pos="0 -0.3 1" dir="0 0.3 -1" directional="true"/>
    <camera name="above" pos="0 -0.45 0.65" xyaxes="1 0 0 0 0.82 0.57"/>
    <geom type="plane" size="0.35 0.35 0.1" rgba="0.85 0.85 0.8 1" contype="0" conaffinity="0"/>
    <body name="goal" mocap="true">
      <geom type="cylinder" size="0.04 0.001" rgba="0.2 0.7 0.3 1" contype="0" conaffinity="0"/>
    </body>
    <body name="puck" pos="0 0 0.012">
      <joint name="x" type="slide" axis="1 0 0" range="-0.3 0.3" damping="0.5"/>
      <joint name="y" type="slide" axis="0 1 0" range="-0.3 0.3" damping="0.5"/>
      <geom type="cylinder" size="0.025 0.01" mass="0.2" rgba="0.8 0.3 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" ctrlrange="-1 1" gear="0.5"/>
    <motor joint="y" ctrlrange="-1 1" gear="0.5"/>
  </actuator>
</mujoco>
