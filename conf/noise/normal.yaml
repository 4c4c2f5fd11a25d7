type: normal
mean: 0.0
std: 0.1  # on actions scaled to [-1, 1]
