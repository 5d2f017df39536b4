"""The model and its training, on tensors alone. Read these three first; each fits on a screen.

1. `model.py`: A, a geoopt `ManifoldParameter` with orthonormal columns, and beta.
2. `losses.py`: the mean cosine.
3. `trainer.py`: the loop.

Together they are no more than this, for `inputs` (periods, inputs, stocks) and `targets` (periods, stocks):

    model = FactorModel.random(inputs=250, factors=10)
    optimizer = geoopt.optim.RiemannianAdam(model.parameters(), lr=0.03)
    for step in range(300):
        optimizer.zero_grad()
        scores = model.score(inputs)[0, :, 0]  # betaᵀ Aᵀ x for each stock and period
        cosine(scores, targets, mask).backward()
        optimizer.step()

`fit.py` runs that loop as the settings say, with the parts in `optimizers.py`, `schedules.py` and `manifold.py`.
`heads.py` has what a model of bars adds to A and beta. `fast/` has faster forms of the loss and of the steps, which a
linear model uses by default; tests/engine/test_plain_form.py holds them to the lines above.
"""
