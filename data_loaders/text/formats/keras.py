"""Keras. Redraws carry running means, so only an epoch's finished line is read."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Keras console",
    signature=r"0[mun]?s(?:/(?:step|sample|epoch))? - \w{1,60}: |0/(?:0|Unknown) .{0,84}- ETA: ",
    rules=(
        LineRule(r"0/(?:0|Unknown) (?:\[[=>.]{1,80}\] )?- ETA: ", skip=True),
        LineRule(
            r"(?:(?P<counter>0)/(?P<total>0) (?:\[[=>.]{1,80}\] |[━ ]{1,80})?)?(?:- )?"
            r"0[mun]?s(?: (?:- )?0[mun]?s/\w{1,8}){0,2} - (?!batch_cost)\w{1,60}: ",
            {"per": "epoch", "last_draw_only": True, "follows_heading": True},
        ),
    ),
    sample=(
        "Epoch 1/2\n"
        " 1/8 [>.......] - ETA: 7s - loss: 0.99\b\b\r8/8 [========] - 2s 250ms/step - loss: "
        "0.75 - val_loss: 0.5\n"
        "Epoch 2/2\n"
        "4/8 ━━━━━━━━ 1s 240ms/step - loss: 0.61\n"
        "8/8 ━━━━━━━━ 2s 240ms/step - loss: 0.625 - val_loss: 0.375\n"
        "2/2 - 0s - 90ms/step - loss: 0.25\n"
    ),
    expected={
        "train epoch loss": [0.75, 0.625],
        "eval epoch loss": [0.5, 0.375],
        "eval epoch test_loss": [0.25],
    },
)
