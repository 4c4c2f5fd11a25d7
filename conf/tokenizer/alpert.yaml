path: null  # a saved tokenizer, used instead of fitting one with the settings below
wavelet: alpert  # or one of PyWavelets' discrete wavelets
level: null  # for those: the depth; null is as deep as the horizon allows
mode: null  # for those: the boundary mode; null is periodization
scale: 10  # coefficients are rounded to 1 / scale: more is more exact, and takes more tokens
vocab_size: 1024
token_cost: null  # squared rounding steps that a token is worth; null is 0.4 for alpert, else 0
overflow: clip  # or error, for a coefficient outside the alphabet
