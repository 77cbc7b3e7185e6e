import numpy as np
import pandas as pd
import pytest
from data_files import dense, read_matrix

from simmodel import InputError

CELLS = np.arange(1.5, 21).reshape(4, 5)


@pytest.mark.parametrize(
    ("frame", "index"),
    [
        (pd.DataFrame(CELLS), False),
        (pd.DataFrame(CELLS), True),
        (pd.DataFrame(CELLS, columns=list("abcde")), True),
        (pd.DataFrame(CELLS, pd.Index([7, 9, 3, 4], name="sample_id"), list("abcde")), True),
        (pd.DataFrame(CELLS, pd.Index(list("wxyz"), name="gene"), list("abcde")), True),
    ],
)
def test_a_data_frame_is_read_without_its_labels(tmp_path, frame, index):
    frame.to_csv(tmp_path / "table.csv", index=index)
    assert (dense(read_matrix(tmp_path / "table.csv")) == CELLS).all()


def test_whole_numbers_that_begin_at_zero_stay_a_row(tmp_path):
    np.savetxt(tmp_path / "table.csv", cells := np.arange(24).reshape(3, 8), "%d", ",")
    assert (dense(read_matrix(tmp_path / "table.csv")) == cells).all()


def test_a_time_stamp_is_not_the_value(tmp_path):
    (tmp_path / "r.csv").write_text("userId,movieId,when,stars\n1,1,1260759144,4\n")
    assert read_matrix(tmp_path / "r.csv").values.tolist() == [4]


@pytest.mark.parametrize("text", ["user_id,item_id\n1,2\n3,4\n", "ann,tea\nbob,milk\n"])
def test_pairs_with_no_value_are_refused(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(InputError, match="value"):
        read_matrix(tmp_path / "pairs.csv")
