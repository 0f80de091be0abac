"""Mail to owners, and the daily summary."""

from tests.daemon.post import Post
from tests.helpers import failed_stage_in, orphan
from torquewatch.journal.state import Event

OWNERS = {"owners": True}


def test_an_owner_hears_of_the_start_and_of_the_hand_over_and_no_more(sim, watch):
    jobs = [failed_stage_in(sim) for _ in range(2)]
    mail = {"owners": True, "domain": "example.org", "contact": "help@example.org"}
    post = Post(watch(sim, mail=mail, rules={"stage-in-failed": 'retry_after = "1m"'}))
    post.polls(3)
    assert post.mails == [], "the fault has not lasted yet"
    post.polls(12, every=180)
    post.restart()
    post.polls(3, every=900)
    start, end = post.texts("alice@example.org")
    assert "Trouble: stage-in failed" in start
    assert all(f"Job {job} (STDIN)" in start and f"qrls {job}" in end for job in jobs)
    assert end.endswith("For help, contact: help@example.org\n")
    headers = post.mails[0][1]
    assert headers["Subject"] == "[head] About 2 of your jobs"
    assert headers["Reply-To"] == "help@example.org"


def test_an_owner_hears_once_of_a_requeue_on_several_nodes(sim, watch):
    job = sim.start("bob", "-N wide -l nodes=2:ppn=4")
    sim.crash(sim.job(job).nodes[0])
    post = Post(watch(sim, mail=OWNERS))
    post.polls(14, every=150)
    assert post.watcher.happened("repaired", job)
    text = "".join(post.texts("bob"))
    assert (text.count("it was requeued"), text.count("Trouble:")) == (1, 1)
    assert post.mails[0][1]["Subject"] == f"[head] About your job {job} (wide)"


def test_an_owner_hears_of_a_purge_that_a_person_ran_while_the_daemon_was_stopped(sim, watch):
    job = sim.start("bob", "-N once -r n")
    sim.crash(sim.job(job).nodes[0])
    post = Post(watch(sim, mail=OWNERS, confirm_off=None, trust_down_after="3d"))
    post.polls(10, every=150)
    assert ["purged" in text for text in post.texts("bob")] == [False]
    post.watcher.watchdog.repair(*post.watcher.vouch_for(job))
    post.restart()
    post.polls(3, every=900)
    (_, text) = post.texts("bob")
    assert f"Job {job} (once)" in text
    assert "it was purged" in text


def test_an_owner_hears_of_a_deletion_under_a_rule_without_advice_for_owners(sim, watch):
    parent = orphan(sim, watch)
    post = Post(watch(sim, mail=OWNERS, rules={"orphaned-array": 'after = "1m"'}))
    post.polls(5)
    (repaired,) = post.watcher.happened("repaired", parent)
    (text,) = post.texts("alice")
    assert all(words in text for words in (parent, "Trouble:", repaired.text))


def test_an_owner_is_warned_of_a_deletion_and_hears_of_it(sim, watch):
    job = sim.submit("alice", "-N huge -l nodes=1:ppn=999")
    post = Post(watch(sim, mail=OWNERS, rules={"never-fits": 'delete_after = "1d"'}))
    post.polls(3)
    post.polls(1, every=900)
    (warned,) = post.watcher.happened("warned", job)
    assert "".join(post.texts("alice")).count(warned.text) == 1
    post.polls(1, every=86400)
    post.polls(3)
    assert f"Job {job} (huge)" in post.texts("alice")[-1]
    assert "it was deleted" in post.texts("alice")[-1]


def test_an_owner_hears_that_a_trouble_is_over(sim, watch):
    job = sim.submit("alice", "-l nodes=1:ppn=999")
    post = Post(watch(sim, allow=[], mail=OWNERS))
    post.polls(3)
    sim.must("alice", f"qalter -l nodes=1:ppn=1 {job}")
    post.polls(2, every=900)
    assert ["no longer finds" in text for text in post.texts("alice")] == [False, True]


def test_an_events_texts_reach_their_owners_once_however_many(sim, watch):
    job = sim.start("alice", "-N sums")
    post = Post(watch(sim, mail=OWNERS))
    post.polls(1)
    owners = [{"job": job, "owner": "alice", "text": "It will be deleted on Friday."}]
    many = [{"job": f"{n}.head", "owner": "bob", "text": "It failed."} for n in range(100, 1200)]
    post.record(Event(1, "warned", "never-fits", job, "", {"owners": owners + many}))
    post.polls(1)
    post.record(Event(2, "warned", "never-fits", job, "", {"owners": owners}))
    post.restart()
    post.polls(2, every=900)
    (text,) = post.texts("alice")
    assert f"Job {job} (sums)\n  It will be deleted on Friday." in text
    assert [text.count("It failed.") for text in post.texts("bob")] == [1000, 100]


def test_users_text_adds_no_header_or_recipient(sim, watch):
    stagein, name = "stagein=a@head:/x\n.\nBcc: eve@example.org\n\n", "=?utf-8?q?=0ABcc:eve?="
    assert sim.run("alice", "qsub", "-N", name, "-W", stagein).ok
    failed_stage_in(sim, "-oQ/tmp")
    post = Post(watch(sim, allow=[], mail=OWNERS))
    post.polls(8)
    ((address, message),) = post.mails
    assert (address, message["Bcc"]) == ("alice", None)
    assert "\nBcc" not in message.get_content() + message["Subject"]


def test_the_daily_summary_of_a_dry_run_reaches_each_administrator(sim, watch):
    job = failed_stage_in(sim)
    sim.clock.sleep(400)
    post = Post(watch(sim, allow=[], mail={"administrator": "root, hpc@example.org"}))
    post.polls(3)
    assert [address for address, _ in post.mails] == ["root", "hpc@example.org"]
    (text,) = post.texts("root")
    assert "stage-in-failed: 1 would have been repaired" in text
    assert f"would run: qhold -h o {job}" in text
    post.polls(1, every=86400)
    assert len(post.mails) == 4
