"""A small classifier with hand-written gradients. Try `python -m pellucid --debug nan-check training.py`."""

import numpy as np

CLASSES = 3
POINTS = 300
HIDDEN = 32
LEARNING_RATE = 0.5

generator = np.random.default_rng(1)
labels = np.arange(POINTS) % CLASSES
radii = generator.uniform(0.1, 1.0, POINTS)
angles = 2 * np.pi * labels / CLASSES + 3 * radii + generator.normal(0, 0.15, POINTS)
points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])

w1, b1 = generator.normal(0, 0.7, (2, HIDDEN)), np.zeros(HIDDEN)
w2, b2 = generator.normal(0, 0.2, (HIDDEN, CLASSES)), np.zeros(CLASSES)
rows = np.arange(POINTS)

for step in range(201):
    hidden = np.maximum(points @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    if step % 50 == 0:
        loss = -np.log(probabilities[rows, labels]).mean()
        print(f"step {step}: loss {loss:.5f}, accuracy {np.mean(logits.argmax(axis=1) == labels):.3f}")

    d_logits = probabilities.copy()
    d_logits[rows, labels] -= 1
    d_logits /= POINTS
    d_hidden = d_logits @ w2.T
    d_hidden[hidden <= 0] = 0
    gradients = [points.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_logits, d_logits.sum(axis=0)]
    for parameter, gradient in zip([w1, b1, w2, b2], gradients, strict=True):
        parameter -= LEARNING_RATE * gradient
