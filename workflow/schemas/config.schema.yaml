$schema: "https://json-schema.org/draft/2020-12/schema"
description: The study's settings. docs/workflow.md explains them.
type: object
additionalProperties: false
properties:
  protocol: {type: string}
  name:
    description: The subdirectory of results/ and figures/. Defaults to the protocol name.
    type: string
    pattern: '^[\w-]+$'
    not: {pattern: '(?i)^(published|work)$'}
  datasets: &choice
    description: '"all", one value, or a list.'
    type: [string, integer, array]
  methods: *choice
  repeats: *choice
  folds: *choice
  population_size: {type: integer, minimum: 2}
  n_generations: {type: integer, minimum: 0}
  tune_rows: {type: integer, minimum: 10}
  require_all: {type: boolean}
  origins_only: {type: boolean}
  ishibuchi:
    type: object
    additionalProperties: false
    properties:
      trials: &count {type: [integer, string], minimum: 0, pattern: '^\d+$'}
      generations: *count
  sensitivity:
    description: The number of folds of repeat 0 that each experiment runs on.
    type: object
    propertyNames: {enum: [classical, mutation, wsvm, sizes]}
    additionalProperties: {type: [integer, string], minimum: 0, maximum: 5, pattern: '^[0-5]$'}
  samplers:
    type: object
    propertyNames: &name {type: string, pattern: '^[\w-]+$'}
    additionalProperties:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {type: string}
        parameters: {type: object}
        scaled: {type: boolean}
        size_parameter: {type: string}
  classifiers:
    type: object
    propertyNames: *name
    additionalProperties:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {type: string}
        parameters: {type: object}
        scaled: {type: boolean}
  own:
    type: object
    propertyNames: *name
    additionalProperties:
      type: object
      additionalProperties: false
      required: [path, target]
      properties:
        path: {type: string}
        target: {type: [string, integer]}
