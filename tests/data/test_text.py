from stiefel_torch.data.text import spreadsheet_safe


def test_formulas_are_neutralised():
    labels = ["=SUM(A1)", "+1+1", "-2+3", "@A1", " =1", "\tx"]
    assert spreadsheet_safe(labels) == [f"'{label}" for label in labels]


def test_other_labels_stay_as_read():
    labels = ["NA", "0700", "BRK-B", "^GSPC", "EURUSD=X", "M&M", "'quoted", ""]
    assert spreadsheet_safe(labels) == labels
