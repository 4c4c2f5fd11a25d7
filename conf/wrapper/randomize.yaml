randomize:
  _target_: fastwam.envs.Randomize
  # A factor each way, or [least, greatest], or either by name, as in {torso: [0.5, 2]}. null is none.
  mass: 1.25  # of bodies
  friction: 1.25  # of geoms
  damping: 1.25  # of joints
  gains: 1.1  # of actuators
  colour: 0.15  # the most that red, green and blue each move, from 0 to 1
  light: 0.3  # the most that a light's brightness changes, as a share of it
  camera_position: 0.02  # metres along each axis
  camera_angle: 3.0  # degrees about each axis
