# The best that two cores do in about an hour. docs/settings.md lists every setting.
footage:
  path: footage
simulate: null
size: [512, 288]
tolerance: {pixels: 4, space: [512, 288]}
commercial: false

teachers:
  scout:
    arch: scout
    train: {steps: 3000, epochs: 12, crop: 48, survey_frames: 80}
  close:
    arch: scout
    network: {width: 32}
    size: [768, 432]
    train: {steps: 2500, epochs: 10, survey_frames: 60, optimiser: muon}
  tracknet_v3:
    arch: tracknet_v3
    network: {width: 16, stem_stride: 2}
    recipe: {target: gaussian, loss: softmax, mixup: 0, paste: 0.2}
    train: {steps: 2800, epochs: 10, batch: 16, survey_frames: 80}
  totnet:
    arch: totnet
    network: {width: 8, stem_stride: 2}
    recipe: {occlusion: 0.1, paste: 0.2}
    train: {steps: 1800, epochs: 9, batch: 16, crop: 48, survey_frames: 30}
label:
  cascade: {scout: scout}
rounds: {count: 1, teachers: [close], steps_share: 1}
mine: {min_confidence: 0.7}

students:
  fast:
    network: {width: 16, search_depth: 0, crops: 4}
    train: {steps: 5000, epochs: 20, crop: 40, optimiser: muon}
  accurate: &accurate
    size: [768, 432]
    network: {width: 64, depth: 2, search_width: 32, search_depth: 1, crops: 6}
    train: {steps: 4000, epochs: 16, crop: 48, optimiser: muon}
  baseline:
    <<: *accurate
    labels: human
