# The frameworks whose console lines are known, and so are never asked about.
#
# Each is a partial mapping: see docs/mappings.md for the keys. Whatever a rule leaves out is guessed, as
# for any log. `signature` and `line` are regular expressions that are sought in a template, in
# which each number is {}. The keys of `numbers` are places on the line, or regular expressions for
# whole labels, and a name may use the groups of `line`. Later rules win. A preset named "Text log"
# is a habit that many scripts share, and its lines are still asked about.

- name: PaddleRec
  signature: 'epoch: \{\}(, batch_id: \{\}| done), .*(reader_cost|epoch time|ins/s|\w:\[)'
  lines:
  # Its inference lines never say so: only their spacing and the lack of a loss tell.
  - {line: '^epoch: \{\}(, batch_id: \{\}| done), ', split: eval}
  - {line: '^epoch: \{\}(, batch_id: \{\}| done), .*(\w:\[?\{\}|loss)', split: train}
  - {line: 'loss:\[\{\}\].* loss: \{\}', numbers: {'loss 2': {role: ignore}}}
  - {line: '^load model epoch \{\}', phase: eval starts}
  - {line: '^\w+ auc score: ', split: eval, values: result}

- name: PaddleClas
  signature: '^\[(Train|Eval)\]\[Epoch \{\}'
  lines:
  - {line: '^\[(Train|Eval)\]\[Epoch \{\}', numbers: {'lr\(.*': {name: lr}}}

- name: PaddleOCR
  signature: '^cur metric, |^epoch: \[\{\}/\{\}\], (global_step|iter): \{\}, lr: '
  lines:
  - {line: '^epoch: \[\{\}/\{\}\], (global_step|iter): '}
  - {line: '^cur metric, ', split: eval}

- name: PaddleDetection
  signature: '^Epoch: \[\{\}\] \[ ?\{\}/\{\}\] learning_rate: .*batch_cost'
  lines:
  - {line: '^Epoch: \[\{\}\] \[ *\{\}/\{\}\] learning_rate: '}
  - {line: '^Eval iter: ', split: eval, phase: eval, heading: eval}

- name: PaddleSeg
  signature: '^\[TRAIN\] epoch: \{\}, iter: \{\}/\{\}|^\[EVAL\] #Images'
  lines:
  - {line: '^\[(TRAIN|EVAL)\] '}
  - {line: '^\{\}/\{\} .* - batch_cost: ', split: ignore, phase: eval}

- name: PaddleNLP
  signature: '^global step \{\}(/\{\})?, epoch: \{\}, batch: |eval done total'
  lines:
  - {line: '^global step |^eval loss: '}
  - {line: 'eval done total', split: eval, numbers: {'total': {name: time}}}

- name: Paddle Model.fit
  signature: '^step +\{\}/\{\} (\[.{0,9}\] )?- loss: .*/step'
  lines:
  - {line: '^step +\{\}/\{\} '}
  - {line: '^step +\{\}/\{\} ', part: eval, values: last}  # its scores add up over the batches
  - {line: '^Eval begin', heading: eval, phase: eval starts}
  - {line: '^Eval samples: ', heading: train, phase: eval}

- name: fairseq
  signature: 'num_updates|valid on ''\w+'' subset'
  lines:
  - {line: 'epoch.*num_updates'}
  - {line: 'valid on ''[^'']+'' subset \| ', split: eval, per: epoch}
  - {line: 'valid on ''test[^'']*'' subset \| ', split: test}
  # An epoch's summary is printed after its validation, so it shows no phase.
  - {line: '\{"epoch": \{\}, "(?!update).*"\w+_num_updates"', split: eval, per: epoch}
  - {line: '\{"epoch": \{\}, "train_.*num_updates', split: train, per: epoch, phase: none}
  - {line: 'epoch \{\} \| loss .*num_updates', split: train, per: epoch, phase: none}
  - {line: 'saved checkpoint|end of epoch', split: ignore}

- name: Hugging Face console
  signature: '\{''(loss|eval_\w+|train_runtime)'': .*''epoch'': '
  lines:
  - {line: '^\W*\{''(loss|eval_\w+)'': .*''epoch'': ', per: step, steps: bar above}
  - {line: '^\W*\{''train_runtime'': ', per: epoch, phase: none, heading: finished}

- name: Keras console
  signature: '\{\}(/(step|sample|epoch))? - (\w+: \{\} - )*(\w*loss|acc\w*): |^\W*\{\}/(\{\}|Unknown) .{0,20}- (ETA|…)'
  lines:
  # Redraws carry running means, so only an epoch's finished line is read.
  - line: '^\W*(\{\}/\{\} \S*)? *(- )?\{\}( (- )?\{\}/\w+){0,2} - (?!batch_cost)\w+: '
    per: epoch
    values: finished
  - {line: '\{\}/step - (?!.*val_)', part: eval, split: test, values: result}
  - {line: '^\W*\{\}/(\{\}|Unknown) .{0,20}- (ETA|…)', split: ignore}
  - {line: '^Epoch \{\}: ', numbers: {'1': {role: ignore}}}  # old callbacks count from 0

- name: Stable-Baselines log
  signature: '^box \| '  # text/boxes.py joins each box into such a line
  lines:
  - line: '^box \| '
    numbers: {'(?i)(?!.*(step|epoch|iter|time)).*': {role: curve}, '(?i)time': {role: time}}
  - {line: '^Eval num_timesteps=|^Episode length: \{\} \+/- ', split: ignore}  # a box repeats them

- name: Lightning console
  signature: 'v_num=|│ +(test|val)[\w/]+ +│'
  lines:
  - {line: '^Epoch \{\}: *\|bar\||^│ +(test|val)[\w/]+ +│'}

- name: MMEngine
  signature: '^(Iter|Epoch)(\((train|val|test)\))? +\[.*(data_time|\b(aAcc|mAP|bbox_mAP))'
  lines:
  - {line: '^(Iter|Epoch)(\((train|val|test)\))? +\[', numbers: {'memory': {name: memory_mb}}}
  - {line: '^(Iter|Epoch)\((val|test)\) ', per: epoch}
  - {line: '^Epoch\((train|val|test)\) +\[\{\}\]\[', numbers: {'1': {role: epoch}}}
  - {line: '^(Iter|Epoch)\((val|test)\) .*…', split: ignore, phase: eval}

- name: Detectron2
  signature: 'iter: \{\}  total_loss: '
  lines:
  - {line: 'iter: \{\}  total_loss: '}
  - {line: '^(bbox|segm|keypoints) AP', split: eval, per: epoch}
  - {line: '^AP: \{\}', split: ignore}  # the same figures as the `copypaste` lines
  - {line: '^Start inference on ', split: ignore, phase: eval starts}
  - {line: '^Inference done |^Evaluation results for ', split: ignore, phase: eval}

- name: timm
  signature: '^Train: \{\} \[ *\{\}/\{\}'
  lines:
  - line: '^Train: \{\} \[ *\{\}/\{\}'
    numbers:
      {'1': {role: epoch}, 'Time': {name: batch_time}, 'Data': {name: data_time},
       '/s|s \d': {role: ignore}}  # the rates and means after the time have no label
  - {line: '^Test( \(EMA\))?: \[ *\{\}/\{\}\]', split: eval}

- name: Megatron
  signature: 'consumed samples: |lm loss'
  lines:
  - line: 'consumed samples: |lm loss'
    numbers: {'lm loss( value)?': {name: loss}, 'lm loss PPL': {name: perplexity}}
  - {line: 'validation results on '}

- name: torchtitan
  signature: '^step: +\{\} .*memory: +\{\}\('
  lines:
  - {line: '^step: +\{\} .*memory: +\{\}\(', numbers: {'loss': {values: not negative}}}

- name: nanoGPT
  signature: '^iter \{\}: loss \{\}, time \{\}|^step \{\}: train loss \{\}, val loss \{\}$|^\{\} (train|val) \{\}$|train_time:\{\} step_avg:'
  lines:
  - {line: '^iter \{\}: loss \{\}, time ', numbers: {'mfu': {values: not negative}}}
  # These are evaluations of both splits, apart from the `iter` losses.
  - {line: '^step \{\}: train loss \{\}, val loss \{\}$', per: epoch, phase: eval}
  # Two descendants: build-nanogpt's log.txt, and modded-nanogpt, whose time is a running sum.
  - {line: '^\{\} (train|val) \{\}$', numbers: {'1': {role: step}, '2': {role: curve, name: loss}}}
  - {line: '^\{\} hella \{\}$', split: eval, numbers: {'1': {role: step}, '2': {role: curve}}}
  - {line: '^step:\{\}/\{\} .*train_time:', numbers: {'train_time': {role: duration}}}

- name: llm.c
  signature: '^s:\{\} (trl|tel):'
  lines:
  - line: '^s:\{\} (trl|tel|eval):'
    split: eval
    numbers:
      '1': {role: step}
      'trl|tel': {role: curve, name: loss}
      'norm': {name: grad_norm}
      'eval metric': {role: curve, name: hellaswag_accuracy}
  - {line: '^s:\{\} trl:', split: train}

- name: TensorFlow Estimator
  signature: '^Saving dict for global step \{\}: |^loss = \{\}, step = \{\}'
  lines:
  - {line: '^loss = \{\}, step = \{\}|^global_step/sec: ', split: train}
  - {line: '^Saving dict for global step \{\}: ', split: eval, per: step}

- name: Ultralytics console
  signature: '(?i)GPU_mem: '
  lines:
  - {line: '(?i)GPU_mem: ', split: train, per: epoch, values: finished}
  - {line: '(?i)GPU_mem: |^all \| Images: ', numbers: {'(?i)images|instances|labels|(img_)?size': {role: ignore}}}
  - {line: '^all \| Images: ', split: eval}
  - {line: '^(?!all ).* \| Images: ', split: ignore}

- name: Caffe
  signature: '^(Train|Test) net output #\{\}: '
  lines:
  - {line: '^Iteration \{\}(?!.*Testing)', split: train}
  - line: '^Iteration \{\}, Testing'  # its count is the training's
    split: train
    heading: test
    phase: eval starts
    numbers: {'1': {role: step}}
  - {line: '^(Train|Test) net output #\{\}: ', numbers: {'1': {role: ignore}}}
  - {line: '^Train net output #\{\}: loss = ', split: ignore}  # the `Iteration` line has it

- name: XGBoost
  signature: '^\[\{\}\]\s+\w+-[\w@.-]+:\{\}'
  lines:
  - {line: '^\[\{\}\]\s+\w+-[\w@.-]+:\{\}', phase: train, numbers: {'1': {role: step}}}

- name: LightGBM
  signature: '^\[\{\}\]\s+\S+''s '
  lines:
  - {line: '^\[\{\}\]\s+\S+''s ', split: eval, phase: train, numbers: {'1': {role: step}}}
  - {line: '^\[\{\}\]\s+\S+''s ', part: best, split: ignore}  # the best round, printed again

- name: CatBoost  # it names the sets but not the measure
  signature: '^\{\}:\s+learn: '
  lines:
  - line: '^\{\}:\s+learn: '
    phase: train
    numbers: {'1': {role: step}, 'learn': {name: metric, split: train}, 'total': {role: duration}}

- name: Text log with COCO results
  signature: '^Average (Precision|Recall) +\(A[PR]\)'
  lines:
  - line: '^Average \w+ +\((A.)\) @\[ IoU=0\.(?:\d+:0\.\d+|(\d+)) +\| area= *(?:all|(\w+)) +\|'
    split: eval
    per: epoch
    numbers: {'1': {role: curve, name: '\1\2 \3'}}
  - {line: '^Average Recall .*area= *all \| maxDets= *(10?) ', numbers: {'1': {name: 'AR@\1'}}}

- name: Text log  # torchvision's MetricLogger, which DETR, DeiT, MAE and many others copy
  signature: '^Averaged stats: |Total time: \{\}'
  lines:
  - {line: '^(Test|Val\w*|Eval): .{0,30}Total time: ', heading: eval}
  - {line: '^Averaged stats: ', per: epoch}

- name: Text log  # PyTorch's tutorials and examples
  signature: '^\* (Acc@\d|Prec@\d|Loss \{)|^\[\{\}, +\{\}\] '
  lines:
  - {line: '^\* (Acc@\d|Prec@\d|Loss \{)', split: eval}
  - {line: '^\[\{\}, +\{\}\] ', numbers: {'1': {role: epoch}, '2': {role: step}}}

- name: Text log  # the closing summary of Weights & Biases repeats the last values
  signature: '^wandb: '
  lines:
  - {line: '^wandb: ', split: ignore}
