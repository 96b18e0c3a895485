"""How is a run stored? Its folder, its run.json, and the migrations from earlier formats."""
