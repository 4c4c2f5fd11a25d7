type: ou
mean: 0.0
std: 0.1  # of each step's kick, when dt is 1
theta: 0.15  # how hard the noise is pulled back to its mean
dt: 1.0
