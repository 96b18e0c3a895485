"""A few made-up lines of each framework that has a preset, with all of their curves."""

# By name: the format that is reported, the lines, and the curves by "split per name".
SAMPLES = {
    "boxes": (
        "Stable-Baselines log",
        "| rollout/           |      |\n"
        "|    ep_rew_mean     | 21.5 |\n"
        "|    total_timesteps | 2048 |\n"
        "-----------------------------\n",
        {"train step episode_reward": [21.5]},
    ),
    "caffe": (
        "Caffe",
        "I0321 10:00:00.100000  7 solver.cpp:239] Iteration 100, loss = 1.5\n"
        "I0321 10:00:00.200000  7 solver.cpp:258]     Train net output #0: loss = 1.5 (* "
        "1 = 1.5 loss)\n"
        "I0321 10:00:05.000000  7 solver.cpp:418]     Test net output #0: accuracy = 0.5\n",
        {"train step loss": [1.5], "eval epoch accuracy": [0.5]},
    ),
    "catboost": (
        "CatBoost",
        "7:\tlearn: 0.5\ttest: 0.625\tbest: 0.6 (5)\ttotal: 80ms\tremaining: 9.5s\n",
        {"train step metric": [0.5], "eval step metric": [0.625]},
    ),
    "coco": (
        "Text log with COCO results",
        " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.301\n"
        " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.502\n"
        " Average Recall     (AR) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = 0.203\n",
        {"eval epoch ap": [0.301], "eval epoch ap50": [0.502], "eval epoch ar_small": [0.203]},
    ),
    "detectron2": (
        "Detectron2",
        "[03/21 10:00:00] d2.utils.events INFO:  eta: 0:30:00  iter: 19  total_loss: 1.75"
        "  time: 0.4  lr: 0.002  max_mem: 4100M\n"
        "[03/21 10:00:30] d2.evaluation.testing INFO: copypaste: Task: bbox\n"
        "[03/21 10:00:30] d2.evaluation.testing INFO: copypaste: AP,AP50,AP75\n"
        "[03/21 10:00:30] d2.evaluation.testing INFO: copypaste: 20.5,38.25,19.0\n",
        {
            "train step max_mem_mb": [4100.0],
            "eval epoch bbox_ap50": [38.25],
            "train step total_loss": [1.75],
            "train step time": [0.4],
            "train step lr": [0.002],
            "eval epoch bbox_ap": [20.5],
            "eval epoch bbox_ap75": [19.0],
        },
    ),
    "fairseq": (
        "fairseq",
        "2024-03-01 10:00:00 | INFO | train_inner | epoch 001:     50 / 80 loss=9.5, ppl="
        "724.1, wps=5100, num_updates=50, lr=0.0005, wall=21\n"
        "2024-03-01 10:00:20 | INFO | valid | epoch 001 | valid on 'valid' subset | loss "
        "8.25 | num_updates 80 | best_loss 8.25\n"
        "2024-03-01 10:00:21 | INFO | train | epoch 001 | loss 9.25 | num_updates 80 | wa"
        "ll 42\n"
        '[2024-03-01 10:00:40,000][train_inner][INFO] - {"epoch": 2, "update": 1.25, "los'
        's": "8.5", "num_updates": "100"}\n',
        {
            "train step loss": [9.5, 8.5],
            "train epoch loss": [9.25],
            "eval epoch loss": [8.25],
            "train step perplexity": [724.1],
            "train step wps": [5100.0],
            "train step lr": [0.0005],
        },
    ),
    "huggingface": (
        "Hugging Face console",
        " 10%|#   | 10/100 [00:05<00:45,  2.00it/s]{'loss': 1.5, 'learning_rate': 4.5e-05"
        ", 'epoch': 0.1}\n"
        "{'eval_loss': 1.25, 'eval_runtime': 3.2, 'epoch': 0.1}\n"
        "{'train_runtime': 50.1, 'train_loss': 1.375, 'epoch': 1.0}\n",
        {
            "train step loss": [1.5],
            "eval step loss": [1.25],
            "train epoch loss": [1.375],
            "train step lr": [4.5e-05],
        },
    ),
    "informer": (
        "Text log",
        "\titers: 100, epoch: 1 | loss: 0.75\n"
        "Epoch: 1, Steps: 266 | Train Loss: 0.5 Vali Loss: 0.625 Test Loss: 0.875\n",
        {
            "train step loss": [0.75],
            "train epoch loss": [0.5],
            "eval epoch loss": [0.625],
            "eval epoch test_loss": [0.875],
        },
    ),
    "keras": (
        "Keras console",
        "Epoch 1/2\n"
        " 1/8 [>.......] - ETA: 7s - loss: 0.99\x08\x08\r"
        "8/8 [========] - 2s 250ms/step - loss: 0.75 - val_loss: 0.5\n"
        "Epoch 2/2\n"
        "4/8 ━━━━━━━━ 1s 240ms/step - loss: 0.61\n"
        "8/8 ━━━━━━━━ 2s 240ms/step - loss: 0.625 - val_loss: 0.375\n"
        "2/2 - 0s - 90ms/step - loss: 0.25\n",
        {
            "train epoch loss": [0.75, 0.625],
            "eval epoch loss": [0.5, 0.375],
            "eval epoch test_loss": [0.25],
        },
    ),
    "lightgbm": (
        "LightGBM",
        "[10]\ttraining's auc: 0.81\tvalid_1's auc: 0.78\n"
        "[20]\ttraining's auc: 0.85\tvalid_1's auc: 0.77\n"
        "Early stopping, best iteration is:\n"
        "[10]\ttraining's auc: 0.81\tvalid_1's auc: 0.78\n",
        {"train step auc": [0.81, 0.85], "eval step auc": [0.78, 0.77]},
    ),
    "lightning": (
        "Lightning console",
        "Epoch 0:  50%|##  | 1/2 [00:01<00:01,  1.00it/s, v_num=3, train_loss=0.9]\r"
        "Epoch 0: 100%|####| 2/2 [00:02<00:00,  1.00it/s, v_num=3, train_loss=0.8]\r"
        "Epoch 0: 100%|####| 2/2 [00:03<00:00,  0.70it/s, v_num=3, train_loss=0.8, val_lo"
        "ss=0.85]\r"
        "Epoch 1:  50%|##  | 1/2 [00:01<00:01,  1.00it/s, v_num=3, train_loss=0.7, val_lo"
        "ss=0.85]\n"
        "│    test_acc    │    0.75    │\n",
        {
            "train step loss": [0.9, 0.8, 0.7],
            "eval step loss": [0.85],
            "eval epoch accuracy": [0.75],
        },
    ),
    "llmc": (
        "llm.c",
        "s:0 tel:9.5\ns:0 eval:0.25\ns:0 trl:9.25 lr:0.000010 norm:4.50\n",
        {
            "train step loss": [9.25],
            "train step grad_norm": [4.5],
            "eval step loss": [9.5],
            "eval step hellaswag_accuracy": [0.25],
            "train step lr": [1e-05],
        },
    ),
    "megatron": (
        "Megatron",
        " iteration       10/    5000 | consumed samples:          640 | elapsed time per"
        " iteration (ms): 410.5 | lm loss: 7.250000E+00 | number of nan iterations:   0 |"
        "\n"
        " validation loss at iteration 10 | lm loss value: 7.500000E+00 | lm loss PPL: 1."
        "808042E+03 |\n",
        {
            "train step loss": [7.25],
            "train step number_of_nan_iterations": [0.0],
            "eval step loss": [7.5],
            "train step consumed_samples": [640.0],
            "train step elapsed_time_per_iteration_ms": [410.5],
            "eval step perplexity": [1808.042],
        },
    ),
    "metric_logger": (
        "Text log",
        "Epoch: [0]  [9/10]  eta: 0:00:01  lr: 0.001  loss: 2.5 (2.75)  time: 0.3\n"
        "Epoch: [0] Total time: 0:00:03 (0.3 s / it)\n"
        "Averaged stats: lr: 0.001  loss: 2.5 (2.75)\n"
        "Test: Total time: 0:00:01 (0.1 s / it)\n"
        "Averaged stats: loss: 3.5 (3.25)\n",
        {
            "train step loss": [2.5],
            "train epoch loss": [2.75],
            "eval epoch loss": [3.25],
            "train step lr": [0.001],
            "train step time": [0.3],
            "train epoch lr": [0.001],
        },
    ),
    "mmengine": (
        "MMEngine",
        "2024/03/01 10:00:00 - mmengine - INFO - Iter(train) [ 50/400]  lr: 1.0000e-02  e"
        "ta: 0:05:00  time: 0.8  data_time: 0.02  memory: 5120  loss: 0.75  decode.loss_c"
        "e: 0.5\n"
        "2024/03/01 10:00:09 - mmengine - INFO - Iter(val) [7/7]    aAcc: 81.5  mIoU: 40."
        "25\n",
        {
            "train step memory_mb": [5120.0],
            "train step loss": [0.75],
            "eval epoch miou": [40.25],
            "train step lr": [0.01],
            "train step time": [0.8],
            "train step data_time": [0.02],
            "train step decode_loss_ce": [0.5],
            "eval epoch aacc": [81.5],
        },
    ),
    "nanogpt": (
        "nanoGPT",
        "step 0: train loss 4.25, val loss 4.5\niter 0: loss 4.125, time 812.50ms, mfu -100.00%\n",
        {
            "train step loss": [4.125],
            "train step time_ms": [812.5],
            "train epoch loss": [4.25],
            "eval epoch loss": [4.5],
        },
    ),
    "paddleclas": (
        "PaddleClas",
        "[2024/03/01 10:00:00] ppcls INFO: [Train][Epoch 1/9][Iter: 0/40]lr: 0.1, loss: 4"
        ".5, batch_cost: 0.31s, ips: 206.4 images/sec, eta: 2 days, 1:02:03\n"
        "[2024/03/01 10:00:20] ppcls INFO: [Eval][Epoch 1][Avg]loss: 4.1, top1: 0.12, top"
        "5: 0.31\n"
        "[2024/03/01 10:00:20] ppcls INFO: [Eval][Epoch 1][best metric: 0.12]\n",
        {
            "train step loss": [4.5],
            "eval epoch top1": [0.12],
            "eval epoch top5": [0.31],
            "train step lr": [0.1],
            "train step batch_cost": [0.31],
            "train step ips": [206.4],
            "eval epoch loss": [4.1],
        },
    ),
    "paddledetection": (
        "PaddleDetection",
        "[03/21 10:00:00] ppdet.engine INFO: Epoch: [0] [ 20/80] learning_rate: 0.002 los"
        "s_cls: 1.25 loss: 3.5 eta: 0:10:00 batch_cost: 0.4 data_cost: 0.01 ips: 20.0 ima"
        "ges/s\n"
        "[03/21 10:01:00] ppdet.engine INFO: Best test bbox ap is 0.21.\n",
        {
            "train step loss": [3.5],
            "train step lr": [0.002],
            "train step loss_cls": [1.25],
            "train step batch_cost": [0.4],
            "train step data_cost": [0.01],
            "train step ips": [20.0],
        },
    ),
    "paddlefit": (
        "Paddle Model.fit",
        "Epoch 1/2\n"
        "step 90/90 - loss: 0.75 - acc: 0.5 - 12ms/step\n"
        "Eval begin...\n"
        "step 15/15 - loss: 0.625 - acc: 0.75 - 8ms/step\n"
        "Eval samples: 960\n"
        "Epoch 2/2\n"
        "step 10/90 - loss: 0.5 - acc: 0.625 - 12ms/step\n",
        {
            "train step loss": [0.75, 0.5],
            "eval epoch loss": [0.625],
            "train step accuracy": [0.5, 0.625],
            "eval epoch accuracy": [0.75],
        },
    ),
    "paddlenlp": (
        "PaddleNLP",
        "global step 20/900, epoch: 0, batch: 19, rank_id: 0, loss: 0.52, speed: 4.1 step"
        "/s\n"
        "acc and f1: 0.77, eval done total : 12.5 s\n",
        {
            "train step loss": [0.52],
            "eval epoch acc_and_f1": [0.77],
            "train step speed": [4.1],
            "eval epoch time": [12.5],
        },
    ),
    "paddleocr": (
        "PaddleOCR",
        "[2024/03/01 10:00:00] ppocr INFO: epoch: [1/5], global_step: 10, lr: 0.001, loss"
        ": 31.5, eta: 0:04:10, max_mem_reserved: 900 MB\n"
        "[2024/03/01 10:00:09] ppocr INFO: cur metric, acc: 0.25, fps: 410.5\n"
        "[2024/03/01 10:00:09] ppocr INFO: best metric, acc: 0.5, fps: 400.5, best_epoch:"
        " 1\n",
        {
            "train step max_mem_reserved_mb": [900.0],
            "eval epoch accuracy": [0.25],
            "train step lr": [0.001],
            "train step loss": [31.5],
            "eval epoch fps": [410.5],
        },
    ),
    "paddlerec": (
        "PaddleRec",
        "2024-03-01 10:00:00,100 - INFO - epoch: 0, batch_id: 0, auc:0.61, loss:[0.69], a"
        "vg_reader_cost: 0.002 sec, avg_batch_cost: 0.25 sec, avg_samples: 512.0, ips: 20"
        "48.0 ins/s\n"
        "2024-03-01 10:00:09,100 - INFO - epoch: 0 done, auc: 0.64,loss:[0.55], epoch tim"
        "e: 9.0 s\n"
        "2024-03-01 10:00:11,000 - INFO - load model epoch 0\n"
        "2024-03-01 10:00:12,100 - INFO - epoch: 0, batch_id: 0, auc: 0.66, avg_reader_co"
        "st: 0.001 sec, avg_batch_cost: 0.05 sec, avg_samples: 512.0, ips: 10240.0 ins/s\n",
        {
            "train step loss": [0.69],
            "train step reader_cost": [0.002],
            "train epoch auc": [0.64],
            "eval step auc": [0.66],
            "train step auc": [0.61],
            "train step batch_cost": [0.25],
            "train step samples": [512.0],
            "train step ips": [2048.0],
            "train epoch loss": [0.55],
            "train epoch epoch_time": [9.0],
            "eval step reader_cost": [0.001],
            "eval step batch_cost": [0.05],
            "eval step samples": [512.0],
            "eval step ips": [10240.0],
        },
    ),
    "paddleseg": (
        "PaddleSeg",
        "2024-03-01 10:00:00 [INFO]\t[TRAIN] epoch: 3, iter: 200/900, loss: 0.25 | ETA 00:"
        "14:35\n"
        "7/7 [======] - 2s 32ms/step - batch_cost: 0.03 - reader cost: 3.5e-04\n"
        "2024-03-01 10:00:09 [INFO]\t[EVAL] #Images: 7 mIoU: 0.75 Acc: 0.875\n",
        {"train step loss": [0.25], "eval epoch miou": [0.75], "eval epoch accuracy": [0.875]},
    ),
    "pytorch_examples": (
        "Text log",
        "[1,   200] loss: 2.25\nTest set: Average loss: 1.25, Accuracy: 750/1000 (75%)\n",
        {"train step loss": [2.25], "eval epoch loss": [1.25], "eval epoch accuracy": [75]},
    ),
    "sklearn": (
        "Text log",
        "Epoch 1: loss 0.5\n    accuracy                           0.75       200\n",
        {"eval epoch accuracy": [0.75], "train epoch loss": [0.5]},
    ),
    "tf_estimator": (
        "TensorFlow Estimator",
        "INFO:tensorflow:loss = 0.75, step = 100 (2.5 sec)\n"
        "INFO:tensorflow:Saving dict for global step 120: auc = 0.5, global_step = 120, l"
        "oss = 0.625\n",
        {"train step loss": [0.75], "eval step loss": [0.625], "eval step auc": [0.5]},
    ),
    "timm": (
        "timm",
        "Train: 0 [  50/200 ( 25%)]  Loss: 5.5 (6.25)  Time: 0.2s, 640.0/s  (0.25s, 512.0"
        "/s)  LR: 1.000e-03  Data: 0.01 (0.02)\n"
        "Test: [   0/4]  Time: 0.9 (0.9)  Loss:  5.0 (5.0)  Acc@1:  4.0 ( 4.0)\n"
        "Test: [   4/4]  Time: 0.1 (0.3)  Loss:  5.5 (5.25)  Acc@1:  2.0 ( 3.5)\n"
        "Test (EMA): [   4/4]  Time: 0.1 (0.3)  Loss:  6.5 (6.25)  Acc@1:  1.0 ( 1.5)\n",
        {
            "train step loss": [5.5],
            "eval epoch acc@1": [3.5],
            "eval epoch acc@1_ema": [1.5],
            "train step batch_time": [0.2],
            "train step lr": [0.001],
            "train step data_time": [0.01],
            "eval step time": [0.9, 0.1],
            "eval step loss": [5.0, 5.5],
            "eval step acc@1": [4.0, 2.0],
            "eval epoch time": [0.3],
            "eval epoch loss": [5.25],
            "eval step time_ema": [0.1],
            "eval epoch time_ema": [0.3],
            "eval step loss_ema": [6.5],
            "eval epoch loss_ema": [6.25],
            "eval step acc@1_ema": [1.0],
        },
    ),
    "torchtitan": (
        "torchtitan",
        "[rank0]:[titan] 2024-03-01 10:00:00,100 - root - INFO - step:  1  loss: -1.0000 "
        " memory:  9.50GiB(12.00%)  tps: 2,048  mfu: 8.50%\n"
        "[rank1]:[titan] 2024-03-01 10:00:00,100 - root - INFO - \x1b[31mstep:  1  \x1b[32mloss"
        ": 11.5000  memory: 12.25GiB(15.50%)  tps: 2,048  mfu: 8.50%\x1b[39m\n",
        {
            "train step loss": [11.5],
            "train step memory_gib": [9.5, 12.25],
            "train step tps": [2048.0, 2048.0],
            "train step mfu": [8.5, 8.5],
        },
    ),
    "ultralytics": (
        "Ultralytics console",
        "      Epoch    GPU_mem   box_loss   cls_loss  Instances       Size\n"
        "        1/9      2.5G      1.75       3.5         40        640:  50%|#  | 1/2 ["
        "00:01<00:01,  1.0it/s]\r"
        "        1/9      2.5G       1.5      3.25         31        640: 100%|###| 2/2 ["
        "00:02<00:00,  1.0it/s]\n"
        "      Class     Images  Instances      Box(P          R      mAP50  mAP50-95): 1"
        "00%|###| 1/1 [00:01<00:00,  1.0it/s]\n"
        "        all         16         70        0.5       0.25      0.375      0.125\n",
        {
            "train epoch box_loss": [1.5],
            "train epoch gpu_mem_gb": [2.5],
            "eval epoch map50_95": [0.125],
            "train epoch cls_loss": [3.25],
            "eval epoch precision": [0.5],
            "eval epoch recall": [0.25],
            "eval epoch map50": [0.375],
        },
    ),
    "wandb": (
        "Text log",
        "step 5 loss 0.5\nwandb: Run summary:\nwandb:     loss 0.5\n",
        {"train step loss": [0.5]},
    ),
    "xgboost": (
        "XGBoost",
        "[10:00:01] [0]\ttrain-auc:0.71\ttest-auc:0.69\n"
        "[10:00:02] [1]\ttrain-auc:0.74\ttest-auc:0.72\n",
        {"train step auc": [0.71, 0.74], "eval step auc": [0.69, 0.72]},
    ),
}
