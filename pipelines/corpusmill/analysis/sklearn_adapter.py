"""Any method as a step of a scikit-learn Pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from corpusmill.base.documents import Texts
from corpusmill.base.errors import ModelError
from corpusmill.base.settings import Method, Settings


class SklearnEncoder(TransformerMixin, BaseEstimator):
    """The method's options are parameters of this step, such as `min_df` and `tokenizer__stem`. See `model_`."""

    def __init__(self, method: Method) -> None:
        self.method = method

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"method": self.method} | (dict(self.method) if deep else {})

    def set_params(self, **parameters: Any) -> Self:
        self.method = _changed(parameters.pop("method", self.method), parameters)
        return self

    def fit(self, X: Texts, y: Any = None) -> Self:
        # The type tells before any fitting, except where an option decides.
        self._require_rows(self.method.model_type())
        self._require_rows(model := self.method.fit(X))
        self.model_ = model
        return self

    def _require_rows(self, model: Any) -> None:
        if model.has_rows_per_token or model.removes_documents or not hasattr(model, "transform"):
            raise ModelError(f"{self.method.kind} does not give one row a document, which a Pipeline needs.")

    def fit_transform(self, X: Texts, y: Any = None) -> Any:
        # An iterator could be read only once.
        texts = X if hasattr(X, "__len__") else list(X)
        return self.fit(texts).transform(texts)

    def transform(self, X: Texts) -> Any:
        check_is_fitted(self)
        return self.model_.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if hasattr(self.model_, "terms"):
            return np.array(self.model_.terms(), object)
        width = getattr(self.model_, "length", None) or self.model_.dim
        return np.array([f"{self.method.kind}{column}" for column in range(width)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _changed(settings: Any, parameters: dict[str, Any]) -> Any:
    changed: Settings = settings.replace(**{name: value for name, value in parameters.items() if "__" not in name})
    for name, value in parameters.items():
        outer, is_nested, inner = name.partition("__")
        if is_nested:
            changed = changed.replace(**{outer: _changed(getattr(changed, outer, None) or changed, {inner: value})})
    return changed
