# The smallest run in which every model still learns to find the ball.
footage:
  path: outputs/simulated
  terms: [{source: the simulator, licence: MIT, commercial: true}]
simulate: {train_matches: 3, clips_per_match: 1, frames: 80, labelled_train_clips: 2, size: [384, 216]}
size: [320, 192]
tolerance: {pixels: 4, space: [512, 288]}
teachers:
  scout:
    arch: scout
    network: {width: 16}
    train: {steps: 200, epochs: 3, crop: 32, survey_frames: 20}
  tracknet_v3:
    arch: tracknet_v3
    network: {width: 8, stem_stride: 2, frames: 4}
    recipe: {target: gaussian, loss: softmax, mixup: 0}
    train: {steps: 150, epochs: 3, batch: 16, crop: 32, survey_frames: 10}
label:
  cascade: {scout: scout}
mine: {min_confidence: 0.5}
students:
  fast:
    network: {width: 16, search_depth: 0, crops: 4}
    train: {steps: 200, epochs: 3, crop: 32, survey_frames: 20}
