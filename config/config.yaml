# smoke, default or paper. Any setting of config/protocols/ can be overridden here, or as in
#   snakemake --cores 4 --config datasets=[iris,wine] methods=[F65,CNN] folds=[0,1]
protocol: default

# Skip DENSEL_DATA and the pinned wheels, and download from KEEL and UCI.
origins_only: false

# Custom datasets, which are added to the study's. For example:
#   own:
#     churn: {path: tables/churn.csv, target: left}
own: {}

# Custom samplers and classifiers, by import path: see docs/benchmark.md. For example:
#   samplers:
#     NearMiss: {path: "imblearn.under_sampling:NearMiss", parameters: {version: 3}, scaled: true}
#   classifiers:
#     Booster: {path: "lightgbm:LGBMClassifier", parameters: {verbose: -1, n_jobs: 1}}
samplers: {}
classifiers: {}
