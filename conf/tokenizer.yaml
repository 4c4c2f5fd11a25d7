defaults:
  - command
  - data: demonstrations
  - normalizer: quantile
  - tokenizer: alpert
  - _self_

out: null  # a folder; null is tokenizer/ in the run's folder
overwrite: false  # write into an `out` that is not empty
hold_out_every: 5  # one episode in so many is kept for the report
fit_chunks: 20_000  # at most, evenly spaced
report_chunks: 1_000

normalizer:
  min_std: 0.0  # demonstrations show an action's whole range, however small its units

hydra:
  job:
    name: tokenizer
  help:
    template: |
      Fit an action tokenizer, and report its tokens and errors on held-out episodes. Examples:
        fastwam tokenizer data.path=PATH data.horizon=32 out=DIR
        fastwam tokenizer data.path=PATH tokenizer=classic
        fastwam tokenizer data.path=PATH tokenizer.scale=20 tokenizer.vocab_size=2048

      $CONFIG
      ${hydra.help.footer}
