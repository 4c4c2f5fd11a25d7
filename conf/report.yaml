defaults:
  - command
  - _self_

runs: []  # folders to search for runs; the paths on the command line land here
score: null  # to draw and compare; null takes success_final, else return_mean, else a metric
lower_is_better: false  # for a metric of your own; a held-out error always is
scale: null  # pools returns over tasks: {TASK: [LOW, HIGH]} gives the returns that count as 0 and 1
names: null  # {NAME: FOLDER} labels the group of that run, or the only group of that sweep
top: 10  # how many leading groups of a protocol are drawn, compared and filmed
resamples: 10_000  # of the bootstrap that gives the interquartile mean's standard error
seed: 0  # of the bootstrap

published:
  path: null  # a CSV file to overlay, with the columns method, task, step, and success or return
  methods: []  # those to draw; empty draws all
  other_protocol: []  # those to mark as measured under another protocol

hydra:
  job:
    name: report
  help:
    template: |
      usage: fastwam report SWEEP [RUN_OR_SWEEP ...] [key=value ...]

      Compare runs: print a table, and write report.html, CSV files and figures. Examples:
        fastwam report outputs/sweep
        fastwam report RUN_A RUN_B score=return_mean run_dir=paper/report
        fastwam report SWEEP published.path=curves.csv 'published.other_protocol=[bro]'

        run_dir                   the folder to write to; by default a new one under outputs/
        score                     success_final, success_any, return_mean or METRIC/AGGREGATION
        lower_is_better           true if that metric is an error
        scale                     pool returns over tasks: 'scale={TASK:[LOW,HIGH],...}'
        names                     label groups by one of their runs: 'names={Ours:SWEEP/0,...}'
        top                       how many leading groups to draw, compare and film
        resamples, seed           of the bootstrap
        published.path            a CSV file with the columns method, task, step, and success or return
        published.methods         those to draw; by default all
        published.other_protocol  those to mark as measured under another protocol

      $CONFIG
      ${hydra.help.footer}
