# Minutes on simulated table tennis. docs/settings.md lists every setting.
footage:
  path: outputs/simulated
  terms: [{source: balldistill's simulator, licence: MIT, commercial: true}]
simulate: {train_matches: 8, clips_per_match: 1, frames: 150, labelled_train_clips: 3}
size: [512, 288]
tolerance: {pixels: 4, space: [512, 288]}
commercial: false

teachers:
  scout:
    arch: scout
    train: {steps: 350, epochs: 5, crop: 32, survey_frames: 30}
  tracknet_v3:
    arch: tracknet_v3
    network: {width: 8, stem_stride: 2}
    recipe: {target: gaussian, loss: softmax, mixup: 0}
    train: {steps: 300, epochs: 4, batch: 16, crop: 32, survey_frames: 15}
label:
  cascade: {scout: scout}
rounds: {count: 0}
mine: {min_confidence: 0.7}

students:
  fast:
    network: {width: 16, search_depth: 0, crops: 4}
    train: {steps: 400, epochs: 6, crop: 32, survey_frames: 40}
  accurate: &accurate
    train: {steps: 400, epochs: 6, crop: 32, survey_frames: 40}
  baseline:
    <<: *accurate
    labels: human
