import pytest

from simmodel.calibration.logs.calibrate import calibrate_from_logs


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    def calibrated(*texts, **keywords):
        log = tmp_path_factory.mktemp("logs") / "job.out"
        log.write_text("".join(texts))
        return calibrate_from_logs(log, **keywords)

    return calibrated
