import pytest

import lcformula as lcf
from tests.support import table_t


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_earlier_results_whole(people, deduped, tmp_path, monkeypatch, fault):
    lcf.dedupe(people[:300], id="id").save(tmp_path)
    before = contents(tmp_path)

    def fail(path, text, **_):
        path.write_bytes(text[:10].encode())
        raise fault

    monkeypatch.setattr("pathlib.Path.write_text", fail)
    with pytest.raises(type(fault)):
        deduped.save(tmp_path)
    assert contents(tmp_path) == before


def test_inputs_are_never_overwritten(people, tmp_path):
    people[:300].to_csv(tmp_path / "links.csv", index=False)
    table_t().to_csv(tmp_path / "t.csv", index=False)
    before = contents(tmp_path)
    out = lcf.dedupe(tmp_path / "links.csv", id="id")
    res = lcf.lca("1", tmp_path / "t.csv", freq_weights="count").fit()
    for write, path in [
        (out.save, ""),
        (out.fit.to_json, "links.csv"),
        (res.report, "t.csv"),
        (res.to_json, "t.csv"),
    ]:
        with pytest.raises(lcf.DataError, match="is an input"):
            write(tmp_path / path)
    assert contents(tmp_path) == before
