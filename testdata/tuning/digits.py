"""Scores a support vector machine on scikit-learn's copy of the UCI handwritten digits."""

import argparse

from sklearn.datasets import load_digits
from sklearn.svm import SVC


def accuracy(c: float, gamma: float) -> float:
    images, labels = load_digits(return_X_y=True)
    model = SVC(C=c, gamma=gamma).fit(images[:600], labels[:600])
    return model.score(images[600:], labels[600:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--c", type=float, required=True)
    parser.add_argument("--gamma", type=float, required=True)
    print(f"accuracy={accuracy(**vars(parser.parse_args()))}")
