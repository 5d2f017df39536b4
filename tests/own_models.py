"""A user's model, as the tests need one."""


class Rule:
    """Learns nothing, and predicts `function(data)`."""

    def __init__(self, function):
        self.function = function

    def fit(self, data):
        return self

    def predict(self, data):
        return self.function(data)
