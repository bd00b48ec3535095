LINE = '10.0.0.{} - - [08/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5\n'


def test_an_error_log_in_the_folder_brings_a_pattern_that_works(admatch, tmp_path):
    (logs := tmp_path / "nginx").mkdir()
    (logs / "access.log").write_text(LINE.format(1))
    (logs / "access.log.1").write_text(LINE.format(2))
    (logs / "error.log").write_text('2026/03/08 03:11:02 [error] 812#812: *41 open() "/var/www/a" failed\n')
    assert f"--logs '{logs}/access.log*'" in admatch("parse", "--logs", logs, "--out", tmp_path / "o", expect=2).err
    admatch("parse", "--logs", f"{logs}/access.log*", "--out", tmp_path / "o")
