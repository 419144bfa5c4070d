"""What users read about a model: its description, its report, its predictions and its results on test rows.

All that depends on the type of model is behind `view.ModelView`, in `lists/` and `online.py`.
"""
