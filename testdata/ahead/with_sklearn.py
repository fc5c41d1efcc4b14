import numpy as np
import sklearn.datasets
import sklearn.linear_model
from observe import observe

unseeded = np.random.rand()
model = sklearn.linear_model.SGDClassifier(random_state=1)
print(model.fit(*sklearn.datasets.load_iris(return_X_y=True)).coef_.tolist())
observe(unseeded)
