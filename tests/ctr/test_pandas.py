import numpy as np

from matching.ctr.settings import DataSettings
from matching.ctr.training import train
from tests.ctr.click_tables import planted


def test_a_pandas_frame_trains_and_predicts_as_a_polars_one():
    frame, _ = planted(300)
    pandas = frame.to_pandas()
    pandas = pandas.astype(dict.fromkeys(pandas.select_dtypes("string").columns, "category"))
    expected = train(frame, DataSettings("clicked"), "lr").predict(frame)
    np.testing.assert_array_equal(train(pandas, DataSettings("clicked"), "lr").predict(pandas), expected)
