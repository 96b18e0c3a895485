"""The code that runs in and beside a training job. It imports no Dash, pandas or pyarrow."""
