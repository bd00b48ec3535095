"""A local run shares objects among threads. A cluster pickles them between processes, and must give the same."""

import apache_beam as beam
import polars as pl

from matching.errors import InputError
from matching.sessions.users import SecretKey
from matching.storage.files import LOCAL
from matching.storage.runs import open_run
from tests.runners.sample_runs import CHECKOUT, assert_same_run, bandit_state, main_job, sample_site, save


def test_the_main_job_gives_the_same_tables_in_several_processes(admatch, tmp_path):
    site = save(sample_site(), tmp_path / "site")
    state = bandit_state(admatch, site)

    def run(name, *options):
        command = [word for word in main_job(site, tmp_path / name) if not word.startswith("--ctr=")]
        admatch(*command, "--clicks", CHECKOUT / "sample_logs/clicks.csv", "--bandit-state", state, *options)
        return open_run(str(tmp_path / name))

    threads = run("threads")
    assert_same_run(run("processes", "--direct_running_mode=multi_processing", "--direct_num_workers=2"), threads)
    assert threads.manifest["findings"]["bandit"]["answered"] == 300
    assert threads.manifest["tables"]["click_rates"] > 0
    assert not list(tmp_path.glob("processes/runs/*/staged"))


def test_more_ads_than_one_element_can_hold_are_refused_before_any_work(admatch, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_jobs.transforms.ranking.MOST_ADS_SENT", 40)
    job = main_job(save(sample_site(), tmp_path), tmp_path / "out")
    refusal = admatch(*job, "--direct_running_mode=multi_processing", expect=2).err
    assert "47 ads, and the limit on a cluster is 40" in refusal


def test_the_jobs_graph_stays_small_whatever_the_inputs_and_the_key_is_not_staged(admatch, tmp_path, monkeypatch):
    site, rows, sizes = save(sample_site(), tmp_path / "site"), pl.int_range(60_000, eager=True).to_frame("n"), []
    address = pl.format("/story-{}", pl.col("n").hash())
    rows.select(ad_id=pl.format("ad-{}", "n"), title=address).write_csv(site / "ads.csv")
    rows.select(ad_id=pl.lit("ad-0"), page=address, pctr=0.01).write_csv(site / "ctr.csv")
    rows.select(source=address, target=address.reverse()).write_csv(site / "links.csv")
    save({f"{n}.log": b"%d\n" % n for n in range(3_000)}, site / "logs")

    def measure(pipeline):
        sizes.append(pipeline.to_runner_api().ByteSize())
        staged = b"".join(file.read_bytes() for file in tmp_path.glob("out/runs/*/staged/*"))
        assert len(staged) > 3_000_000
        assert SecretKey.load(LOCAL, str(site / "key")).secret not in staged
        raise InputError("measured")

    monkeypatch.setattr(beam.Pipeline, "run", measure)
    more = "--links", site / "links.csv", "--logs", site / "logs", "--direct_running_mode=multi_processing"
    admatch(*main_job(site, tmp_path / "out"), *more, expect=2)
    assert sizes[0] < 1_000_000
    assert not list(tmp_path.glob("out/runs/*"))
