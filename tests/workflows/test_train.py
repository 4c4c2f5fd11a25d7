def test_smoke(cli):
    cli.ok("train", "env=gym", "steps=50", "video.episodes=0", "run_dir=a")
    assert cli.json("a/result.json")["status"] == "finished"
    cli.ok(
        "train",
        "env=gym",
        "steps=50",
        "video.episodes=0",
        "algo=ppo",
        "n_envs=2",
        "subprocess=true",
    )
    print(cli.refused("train", "env.task=dor-open-v3"))
