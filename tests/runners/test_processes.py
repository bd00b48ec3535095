"""A local run shares objects among threads. A cluster pickles them between processes, and must give the same."""

from matching.storage.runs import open_run
from tests.runners.sample_runs import CHECKOUT, assert_same_run, main_job, sample_site, save


def test_the_main_job_gives_the_same_tables_in_several_processes(admatch, tmp_path):
    site, state = save(sample_site(), tmp_path / "site"), tmp_path / "state"
    feedback = "".join(f"r{n},{int(n % 9 == 0)}\n" for n in range(300))
    (site / "feedback.csv").write_text("request_id,clicked\n" + feedback)
    (site / "requests.csv").write_text(
        "request_id,page\n" + "".join(f"r{n},/sports/choosing-a-putter\n" for n in range(300))
    )
    choose = ["--requests", site / "requests.csv", "--ads", site / "ads.csv", "--date=2026-03-08"]
    admatch("bandit", "choose", "--state", state, *choose, "--out", tmp_path / "chosen.csv")
    admatch("bandit", "update", "--state", state, "--feedback", site / "feedback.csv")

    def run(name, *options):
        command = [word for word in main_job(site, tmp_path / name) if not word.startswith("--ctr=")]
        admatch(*command, "--clicks", CHECKOUT / "sample_logs/clicks.csv", "--bandit-state", state, *options)
        return open_run(str(tmp_path / name))

    threads = run("threads")
    assert_same_run(run("processes", "--direct_running_mode=multi_processing", "--direct_num_workers=2"), threads)
    assert threads.manifest["findings"]["bandit"]["answered"] == 300
    assert threads.manifest["tables"]["click_rates"] > 0
