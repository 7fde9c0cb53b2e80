from support.fault_run import fault_run


def test_nothing_is_lost_or_repeated_while_everything_breaks(postgres, tmp_path):
    state = postgres.url(postgres.create_database())

    wrong, done = fault_run(tmp_path, state, events=40, kills=2, fault_rate=0.15, seed=1)

    assert not any(wrong.values()), wrong
    assert (done["incidents"], done["slack posts"], done["pages"]) == (40, 28, 16)
    assert (done["kills"], done["redis restarts"]) == (2, 2)
