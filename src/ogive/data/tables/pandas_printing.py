"""As printing.py, for pandas. It is imported only if pandas came in."""

import pandas as pd

from ogive.data.tables.printing import KEYS, footnote


class Results(pd.DataFrame):  # type: ignore[misc]
    """A pandas frame in all but its display. What is derived from it is a plain one."""

    def _hidden(self) -> list[str]:
        is_empty = self.loc[:, self.columns.isin(KEYS)].isna().all()
        empty = list(is_empty.index[is_empty]) if len(self) else []
        return empty if len(empty) < self.shape[1] else []

    def __repr__(self) -> str:
        return repr(pd.DataFrame(self).drop(columns=self._hidden())) + footnote(self._hidden())

    def _repr_html_(self) -> str | None:
        shown = pd.DataFrame(self).drop(columns=self._hidden())._repr_html_()
        return shown and str(shown) + footnote(self._hidden(), "<p>{}</p>")
