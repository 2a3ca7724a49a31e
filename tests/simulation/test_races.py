"""Interleavings that are too rare to leave to chance. The model judges each, as in any schedule."""

from functools import partial
from random import Random

import pytest

from tests.simulation.history import ViolationError
from tests.simulation.memory_model import DeleteEntry, PutEntry, UpdateEntry
from tests.simulation.mutants import MUTANTS
from tests.simulation.scene import EXACT, FAST, SLOW, Scene
from tests.simulation.session_changes import Append, Create, Delete, Fork, Pop, Redact, Update
from tests.simulation.session_reads import Read
from tests.simulation.settings import patched
from tests.simulation.shared_model import UpdateShared
from tests.simulation.store_requests import DeleteStore, Erase
from tests.simulation.transfers import Transfer, TransferEntry
from turnlog.core.base.expiry import Expiry
from turnlog.core.memory import transfer
from turnlog.limits import DEFAULT_ACTOR
from turnlog.table.contract import TableError

LARGE_DELTA = {"app:k": b"TEXT1;" + Random(0).randbytes(500)}
RACES = []


def race(script):
    RACES.append(script)
    return script


def create(name="s", **fields):
    return Create(name, actor_id="u", **fields)


def append(**fields):
    return Append("s", data=(b"item",), **fields)


def put_entry(actor_id):
    return PutEntry("e", "content", None, actor_id, "/path", "exclusive")


def fill_the_heads_memory(scene):
    for _ in range(4):
        scene.send(Update("s"))


@race
def a_reader_applies_a_creates_shared_delta_first(scene):
    scene.interrupt(SLOW, "after", "put_if", "h", lambda: scene.send(Read("s")), skip=1)
    assert scene.send(create(delta=LARGE_DELTA), SLOW).answered


@race
def a_session_is_erased_between_its_commit_and_its_shared_delta(scene):
    scene.send(create())
    scene.interrupt(SLOW, "after", "put_if", "h", lambda: scene.send(Erase("u")))
    assert scene.send(append(delta=LARGE_DELTA), SLOW).answered


@race
def a_resend_finds_the_receipt_of_a_delta_that_was_never_applied(scene):
    scene.send(create())
    scene.interrupt(SLOW, "after", "put_if", "h", scene.crash)
    first = scene.send(append(delta=LARGE_DELTA), SLOW)
    scene.send(Erase("u"))
    scene.send(create())
    scene.resend(first)


@race
def a_session_expires_before_its_creator_learns_that_it_landed(scene):
    def lose_the_reply():
        scene.wait(5)
        raise TableError("No reply.")

    scene.interrupt(EXACT, "after", "put_if", "h", lose_the_reply)
    scene.send(create(expiry=Expiry(1)))


@race
def an_append_is_resent_to_a_successor_that_has_forgotten_it(scene):
    scene.send(create())
    first = scene.send(append())
    scene.send(Delete("s"))
    scene.send(create())
    fill_the_heads_memory(scene)
    scene.resend(first)


@race
def a_create_is_resent_to_a_tombstone_that_has_forgotten_it(scene):
    first = scene.send(create())
    fill_the_heads_memory(scene)
    scene.send(Delete("s"))
    scene.resend(first)


@race
def a_create_is_resent_after_its_delete(scene):
    first = scene.send(create())
    scene.send(Delete("s"))
    scene.resend(first)


@race
def a_child_is_born_behind_a_plain_deletes_list(scene):
    scene.send(create())
    scene.send(create("child", parent="s"))
    scene.send(Delete("child"))
    scene.interrupt(SLOW, "before", "put_if", "h", lambda: scene.send(create("child", parent="s")))
    assert not scene.send(Delete("s"), SLOW).answered


@race
def a_first_try_stalls_until_long_after_its_resend(scene):
    def overtake():
        scene.resend(first)
        fill_the_heads_memory(scene)

    scene.send(create())
    scene.interrupt(SLOW, "before", "put_if", "h", overtake)
    scene.send(first := append(), SLOW)


@race
def a_resend_stalls_on_a_server_whose_clock_is_ahead(scene):
    scene.send(create(), SLOW)
    first = scene.send(append(), SLOW)
    for _ in range(4):
        scene.send(append(), SLOW)
    scene.interrupt(FAST, "before", "get", "h", lambda: scene.wait(10))
    scene.resend(first, FAST)


@race
def a_parent_is_created_again_before_its_cascade_has_run(scene):
    scene.send(create())
    scene.send(create("child", parent="s"))
    scene.interrupt(SLOW, "after", "put_if", "h", scene.crash)
    first = scene.send(Delete("s", force=True), SLOW)
    scene.send(create())
    scene.resend(first)


@race
def a_second_sweeper_finishes_a_job_that_the_first_has_read(scene):
    scene.send(create(expiry=Expiry(1000)))
    scene.send(Delete("s"))
    scene.wait(300)
    scene.interrupt(SLOW, "before", "put_if", "j", scene.sweep)
    scene.sweep(SLOW)


@race
def an_entrys_claim_lands_after_its_actor_is_erased(scene):
    land = scene.hold_back(SLOW, "e")
    scene.send(put_entry("u"), SLOW)
    scene.send(Erase("u"))
    assert land()


@race
def an_entrys_delete_is_resent_after_another_actor_took_its_id(scene):
    scene.send(put_entry("u"))
    first = scene.send(DeleteEntry("e"))
    scene.send(put_entry("another"))
    scene.resend(first)


@race
def an_entrys_delete_stalls_until_its_resend_has_freed_the_id_for_another_actor(scene):
    def overtake():
        scene.resend(first)
        scene.send(put_entry("another"))

    scene.send(put_entry("u"))
    scene.wait(100)
    scene.interrupt(SLOW, "before", "get", "e", overtake)
    scene.send(first := DeleteEntry("e"), SLOW)
    assert entries(scene) == [("another", "content")]


@race
def an_entry_is_deleted_before_its_writer_learns_that_the_change_landed(scene):
    def delete():
        scene.send(DeleteEntry("e"))
        raise TableError("No reply.")

    scene.send(put_entry("u"))
    scene.interrupt(SLOW, "after", "put_if", "h", delete)
    scene.send(UpdateEntry("e", "changed", None), SLOW)


@race
def a_stores_create_is_resent_after_its_delete(scene):
    scene.send(DeleteStore())
    scene.resend(scene.store)


@race
def a_stores_delete_is_resent_to_a_server_whose_clock_is_behind(scene):
    scene.interrupt(SLOW, "before", "put_if", "audit", scene.crash)
    first = scene.send(DeleteStore(), SLOW)
    scene.resend(first, SLOW)
    assert first.answered


@race
def an_erasure_joins_one_that_has_made_its_pass(scene):
    scene.send(create())
    finish_the_first = scene.hold_back(SLOW, "x", skip=1, crash=True)
    scene.send(Erase("u"), SLOW)
    scene.send(UpdateShared("u", {"user:k": b"TEXT1;"}))
    scene.interrupt(FAST, "after", "get", "x", finish_the_first)
    assert scene.send(Erase("u"), FAST).answered


@race
def shared_state_lands_after_an_overdue_erasure_is_finished(scene):
    def erase_and_sweep():
        scene.send(Erase("u"))
        scene.sweep()

    scene.send(create(delta={"user:j": b"TEXT2;"}))
    scene.interrupt(SLOW, "after", "put_if", "x", scene.crash)
    scene.send(Erase("u"), SLOW)
    scene.wait(300)
    scene.interrupt(FAST, "before", "put_if", "h", erase_and_sweep)
    scene.send(UpdateShared("u", {"user:k": b"TEXT1;"}), FAST)


@race
def the_first_write_of_an_actors_state_lands_after_their_erasure(scene):
    land = scene.hold_back(SLOW, "h", crash=True)
    scene.send(UpdateShared("u", {"user:j": b"TEXT1;"}), SLOW)
    scene.send(Erase("u"))
    assert not land()


@race
def an_erasure_refuses_the_actors_part_of_a_change_of_shared_state(scene):
    scene.send(create())
    change = UpdateShared("u", {"app:k": b"TEXT1;", "user:k": b"TEXT2;"})
    scene.interrupt(SLOW, "after", "put_if", "x", lambda: scene.send(change))
    scene.send(Erase("u"), SLOW)
    assert not change.answered


def lose_to_its_resend_and_end(scene, request):
    def overtake():
        scene.resend(request)
        scene.send(Delete("s"))
        raise TableError("No reply.")

    scene.interrupt(SLOW, "before", "put_if", "h", overtake)
    scene.send(request, SLOW)


@race
def an_append_loses_to_its_resend_and_the_session_ends(scene):
    scene.send(create(), SLOW)
    scene.send(append())  # so that the slow server's cached head is out of date
    lose_to_its_resend_and_end(scene, append())


@race
def a_create_loses_to_its_resend_and_the_session_ends(scene):
    lose_to_its_resend_and_end(scene, create())


@race
def a_pop_stalls_while_its_item_is_redacted_and_its_resend_lands(scene):
    def overtake():
        (session,) = scene.model.sessions.live()
        scene.send(Redact("s", place=session.place(session.items[0][0]), data=b"redacted"))
        scene.resend(first)

    scene.send(create())
    scene.send(append())
    scene.interrupt(SLOW, "before", "put_many", "l", overtake)
    scene.send(first := Pop("s"), SLOW)
    assert first.answered


@race
def a_block_is_sealed_between_two_attempts_at_a_large_redaction(scene):
    scene.send(create())
    scene.send(Update("s"))  # so that both attempts fall in one span of remembered commits
    scene.send(append())
    (session,) = scene.model.sessions.live()
    seal = partial(scene.send, Append("s", data=(Random(0).randbytes(120),)))
    scene.interrupt(SLOW, "before", "put_if", "h", seal)
    place, data = session.place(session.items[0][0]), Random(1).randbytes(700)
    assert scene.send(Redact("s", place=place, data=data), SLOW).answered


@race
def an_extension_is_under_way_as_the_sweeper_finds_the_session_expired(scene):
    def expire_and_sweep():
        scene.wait(15)
        scene.sweep()

    scene.send(create(expiry=Expiry(10)))
    scene.interrupt(SLOW, "before", "put_if", "h", expire_and_sweep)
    scene.send(Update("s", expiry=Expiry(1000)), SLOW)


@race
def an_entry_is_being_rewritten_as_an_earlier_job_finds_its_new_text(scene):
    scene.send(put_entry("u"))
    scene.send(UpdateEntry("e", "second", None))
    scene.wait(300)
    scene.interrupt(SLOW, "before", "put_if", "h", scene.sweep)
    assert scene.send(UpdateEntry("e", "third", None), SLOW).answered


def unowned(name="s", **fields):
    return Create(name, actor_id=DEFAULT_ACTOR, **fields)


def give(name="s"):
    return Transfer(name, new_owner="u")


def give_entry():
    return TransferEntry("e", "u")


def entries(scene):
    held = scene.model.memory.timelines[scene.model.store.value].value
    return [(entry.actor_id, entry.content) for entry in held]


@race
def a_session_ends_before_its_transfer_has_removed_the_old_owners_row(scene):
    scene.send(unowned())
    scene.wait(300)
    scene.sweep()
    scene.interrupt(SLOW, "before", "delete_many", "a", scene.crash)
    scene.send(give(), SLOW)
    scene.send(Delete("s"))


@race
def an_actor_is_erased_after_their_transfer_died_before_the_children(scene):
    a_transfer_dies_before_the_children(scene)
    scene.send(Erase("u"))
    assert scene.model.sessions.live() == []


@race
def an_erasure_begins_between_a_parents_transfer_and_its_childs(scene):
    def begin_erasing():
        scene.interrupt(FAST, "after", "put_if", "x", scene.crash)
        scene.send(Erase("u"), FAST)

    scene.send(unowned())
    scene.send(unowned("child", parent="s"))
    scene.interrupt(SLOW, "after", "put_if", "h", begin_erasing)
    scene.send(give(), SLOW)


@race
def a_child_is_transferred_once_the_fastest_clock_finds_its_parent_expired(scene):
    scene.send(unowned(expiry=Expiry(10)))
    scene.send(unowned("child", parent="s"))
    assert scene.send(give("child"), FAST).answered
    scene.send(Erase(DEFAULT_ACTOR), SLOW)
    assert [session.name for session in scene.model.sessions.live()] == ["child"]


@race
def a_session_is_made_again_as_a_child_while_its_transfer_stalls(scene):
    def make_again():
        scene.send(Delete("s"))
        scene.send(unowned(parent="parent"))

    scene.send(unowned("parent"))
    scene.send(unowned())
    scene.interrupt(SLOW, "after", "get", "h", make_again)
    assert not scene.send(give(), SLOW).answered


def fork():
    return Fork("fork", actor_id="another", source="s")


@race
def a_source_is_transferred_before_its_fork_is_listed(scene):
    scene.send(unowned())
    scene.interrupt(SLOW, "before", "put_many", "j", lambda: scene.send(give()))
    assert scene.send(fork(), SLOW).answered


@race
def a_source_is_transferred_just_before_its_fork_commits(scene):
    scene.send(unowned())
    scene.interrupt(SLOW, "before", "put_if", "h", lambda: scene.send(give()), skip=1)
    assert scene.send(fork(), SLOW).answered


@race
def a_transfer_dies_as_it_tells_a_fork_and_the_source_is_deleted(scene):
    scene.send(unowned())
    scene.send(fork())
    scene.interrupt(SLOW, "before", "put_if", "h", scene.crash, skip=1)
    scene.send(give(), SLOW)
    scene.send(Delete("s"))


@race
def an_entry_is_deleted_between_the_steps_of_its_transfer(scene):
    scene.send(put_entry(DEFAULT_ACTOR))
    scene.interrupt(SLOW, "before", "put_if", "e", lambda: scene.send(DeleteEntry("e")))
    scene.send(give_entry(), SLOW)
    assert entries(scene) == []


@race
def an_entrys_id_is_used_again_while_a_second_transfer_is_under_way(scene):
    def overtake():
        scene.send(give_entry())
        scene.send(PutEntry("e", "another", None, DEFAULT_ACTOR, "/path", "exclusive"))

    scene.send(put_entry(DEFAULT_ACTOR))
    scene.interrupt(SLOW, "after", "put_if", "h", overtake, skip=1)
    scene.send(give_entry(), SLOW)
    assert entries(scene) == [("u", "content"), (DEFAULT_ACTOR, "another")]


@race
def an_entry_and_its_copy_are_both_changed_during_a_transfer(scene):
    def change_both():
        scene.send(UpdateEntry("e", "changed", None))
        scene.send(PutEntry("f", "the owner's", None, "u", "/path", "overwrite"))

    scene.send(put_entry(DEFAULT_ACTOR))
    scene.interrupt(SLOW, "after", "put_if", "h", change_both, skip=1)
    assert scene.send(give_entry(), SLOW).answered
    assert entries(scene) == [(DEFAULT_ACTOR, "changed"), ("u", "the owner's")]


@race
def an_entry_expires_and_loses_its_id_while_its_path_is_overwritten(scene):
    def reuse_the_id():
        scene.wait(6)
        assert scene.send(put_entry("another"), FAST).answered

    scene.send(PutEntry("e", "content", Expiry(5), "u", "/path", "exclusive"))
    scene.interrupt(EXACT, "before", "put_if", "e", reuse_the_id)
    assert scene.send(PutEntry("f", "new", None, "u", "/path", "overwrite")).answered


@race
def a_faster_clock_reuses_and_frees_the_id_of_an_entry_that_has_expired(scene):
    scene.send(PutEntry("e", "content", Expiry(5), "u", "/path", "exclusive"), SLOW)
    scene.send(put_entry("another"), FAST)
    scene.send(DeleteEntry("e"), FAST)
    assert not scene.send(UpdateEntry("e", "changed", None), SLOW).answered


@race
def an_entry_expires_as_it_is_transferred(scene):
    scene.send(PutEntry("e", "content", Expiry(5), DEFAULT_ACTOR, "/path", "exclusive"))
    with patched([(transfer, "_move", partial(after_waiting, scene, transfer._move))]):
        assert scene.send(give_entry()).answered


def after_waiting(scene, action, *args):
    scene.wait(6)
    return action(*args)


@race
def a_pops_first_audit_record_lands_again_after_its_outcome(scene):
    scene.send(create())
    scene.send(Append("s", data=(b"TEXT1;",)))
    scene.back_up()
    scene.wait(31)
    land = scene.hold_back(EXACT, "audit")
    assert scene.send(Pop("s")).answered
    land()


@race
def a_session_is_made_again_by_a_slower_clock_before_a_backup(scene):
    scene.send(create())
    scene.send(Delete("s"), FAST)
    scene.send(Erase("u"), FAST)
    scene.send(create(), SLOW)
    scene.back_up()


@race
def the_default_actor_is_erased_after_a_transfer_that_the_backup_lacks(scene):
    scene.send(unowned())
    scene.send(unowned("other"))
    scene.back_up()
    scene.wait(31)
    scene.send(give())
    scene.send(Erase(DEFAULT_ACTOR))


@race
def a_deleted_parent_has_expired_by_the_time_of_the_restore(scene):
    scene.send(create(expiry=Expiry(100)))
    scene.send(create("child", parent="s", expiry=Expiry(100)))
    scene.send(create("grandchild", parent="child"))
    scene.back_up()
    scene.wait(31)
    scene.send(Delete("s", force=True))


@race
def a_sweeper_dies_between_a_pointer_and_its_job(scene):
    scene.send(create(expiry=Expiry(10_000)))
    scene.wait(300)
    scene.interrupt(SLOW, "after", "put_many", "l", scene.crash)
    scene.sweep(SLOW)
    scene.send(Update("s", expiry=Expiry()))


@race
def a_sweeper_writes_a_pointer_again_as_the_dead_ones_is_removed(scene):
    scene.send(create(expiry=Expiry(10_000)))
    scene.wait(300)
    scene.interrupt(SLOW, "after", "put_many", "l", scene.crash)
    scene.sweep(SLOW)
    scene.wait(400)
    scene.interrupt(EXACT, "after", "put_many", "l", lambda: scene.sweep(FAST))
    scene.sweep()


@race
def a_slower_clock_extends_a_child_that_a_delete_has_seen_expired(scene):
    extend = partial(scene.send, Update("child", expiry=Expiry(1000)), SLOW)
    scene.send(create())
    scene.send(create("child", parent="s", expiry=Expiry(10)))
    scene.interrupt(FAST, "before", "put_many", "j", extend)
    assert scene.send(Delete("s"), FAST).answered


def a_grandchild_is_born_as_its_parent_expires(scene, request):
    def be_born():
        assert scene.send(unowned("grandchild", parent="child"), SLOW).answered
        scene.send(Read("child"), FAST)

    scene.send(unowned())
    scene.send(unowned("child", parent="s", expiry=Expiry(10)))
    scene.interrupt(FAST, "after", "query", "c", be_born)
    return scene.send(request, FAST)


@race
def a_grandchild_is_born_behind_a_plain_deletes_list(scene):
    assert not a_grandchild_is_born_as_its_parent_expires(scene, Delete("s")).answered


@race
def a_grandchild_is_born_behind_a_forced_deletes_list(scene):
    assert a_grandchild_is_born_as_its_parent_expires(scene, Delete("s", force=True)).answered


@race
def a_grandchild_is_born_behind_a_transfers_list(scene):
    a_grandchild_is_born_as_its_parent_expires(scene, give())
    assert [session.actor_id for session in scene.model.sessions.live()] == ["u", "u"]


@race
def a_slower_clock_extends_a_child_that_a_transfer_has_seen_expired(scene):
    scene.send(unowned())
    scene.send(unowned("child", parent="s", expiry=Expiry(10)))
    scene.send(give(), FAST)
    assert not scene.send(Update("child", expiry=Expiry(1000)), SLOW).answered


@race
def a_pop_learns_late_that_it_landed_and_its_server_dies(scene):
    def overtake():
        scene.send(Update("s"))
        scene.interrupt(SLOW, "before", "put_many", "audit", scene.crash)
        raise TableError("No reply.")

    scene.send(create())
    scene.send(append())
    scene.interrupt(SLOW, "after", "put_if", "h", overtake)
    scene.send(Pop("s"), SLOW)


@race
def a_backup_is_taken_in_the_middle_of_a_cascade(scene):
    scene.send(create())
    scene.send(create("child", parent="s"))
    scene.send(create("grandchild", parent="child"))
    scene.wait(31)
    scene.interrupt(EXACT, "after", "put_if", "h", scene.back_up, skip=1)
    assert scene.send(Delete("s", force=True)).answered


@race
def a_transfer_saves_a_session_from_an_erasure_that_has_begun(scene):
    scene.send(unowned())
    scene.back_up()
    scene.wait(31)
    scene.interrupt(SLOW, "after", "put_if", "x", lambda: scene.send(give()))
    scene.send(Erase(DEFAULT_ACTOR), SLOW)


@race
def a_transfer_stalls_until_its_new_owners_erasure_is_over(scene):
    scene.send(unowned())
    scene.back_up()
    scene.wait(31)
    scene.interrupt(EXACT, "before", "put_many", "j", lambda: scene.send(Erase("u"), EXACT))
    assert scene.send(give()).answered


@race
def a_transfer_is_dated_before_what_it_moves_was_made(scene):
    scene.send(unowned(), FAST)
    scene.send(PutEntry("e", "TEXT1;", None, DEFAULT_ACTOR, "/path", "exclusive"), FAST)
    scene.back_up()
    scene.send(give(), SLOW)
    scene.send(give_entry(), SLOW)
    scene.wait(31)
    scene.send(Erase("u"))


@race
def a_transfer_dies_before_its_commit_and_its_actor_is_erased(scene):
    scene.send(unowned())
    scene.back_up()
    scene.wait(31)
    scene.interrupt(SLOW, "before", "put_if", "h", scene.crash)
    scene.send(give(), SLOW)
    scene.send(Erase("u"))


@race
def a_transfer_dies_after_its_commit_and_its_actor_is_erased(scene):
    scene.send(unowned())
    scene.back_up()
    scene.wait(31)
    scene.interrupt(SLOW, "after", "put_if", "h", scene.crash)
    scene.send(give(), SLOW)
    scene.send(Erase("u"))


@race
def a_slower_clock_reuses_the_id_of_a_transferred_entry_before_an_erasure(scene):
    scene.send(put_entry(DEFAULT_ACTOR))
    scene.send(give_entry(), FAST)
    scene.send(PutEntry("e", "TEXT1;", None, DEFAULT_ACTOR, "/path", "exclusive"), SLOW)
    scene.back_up()
    scene.wait(31)
    scene.send(Erase(DEFAULT_ACTOR))


@race
def a_slower_clock_transfers_to_an_actor_whose_erasure_is_just_over(scene):
    scene.send(unowned())
    scene.back_up()
    scene.wait(31)
    scene.send(Erase("u"), FAST)
    assert scene.send(give(), SLOW).answered


@race
def a_session_is_used_and_popped_while_its_erasure_waits_for_the_sweeper(scene):
    scene.send(create())
    scene.send(Append("s", data=(b"TEXT1;",)))
    scene.wait(31)
    scene.interrupt(EXACT, "after", "put_many", "audit", scene.crash)
    scene.send(Erase("u"))
    scene.wait(1)
    scene.send(Append("s", data=(b"TEXT2;",)))
    scene.back_up()
    scene.wait(31)
    assert scene.send(Pop("s")).answered


@race
def a_second_transfer_replaces_a_copy_that_has_expired(scene):
    scene.send(put_entry(DEFAULT_ACTOR))
    scene.interrupt(SLOW, "after", "put_if", "h", scene.crash, skip=1)
    scene.send(give_entry(), SLOW)
    scene.send(PutEntry("f", "TEXT1;", Expiry(5), "u", "/path", "overwrite"))
    scene.wait(10)
    scene.send(give_entry())
    assert entries(scene) == [("u", "content")]


@race
def a_backup_is_taken_in_the_middle_of_an_erasure(scene):
    scene.send(create())
    scene.wait(31)
    scene.interrupt(EXACT, "before", "put_if", "h", scene.back_up)
    scene.send(Erase("u"))


@race
def a_second_sweeper_comes_while_the_first_holds_the_lease(scene):
    scene.send(create(expiry=Expiry(10)))
    scene.wait(100)
    scene.interrupt(SLOW, "after", "put_if", "h", lambda: scene.sweep(FAST))
    scene.sweep(SLOW)


@race
def a_follow_up_stalls_while_a_reader_does_it_and_its_actor_is_erased(scene):
    def read_and_erase():
        scene.send(Read("s"))
        scene.send(Erase("u"))

    scene.send(create())
    scene.interrupt(SLOW, "after", "put_if", "h", read_and_erase)
    assert scene.send(append(delta={"user:k": b"TEXT1;"}), SLOW).answered


@race
def a_follow_up_stalls_while_its_session_is_given_away_and_its_actor_is_erased(scene):
    def give_and_erase():
        scene.send(give())
        scene.send(Erase(DEFAULT_ACTOR))

    scene.send(unowned())
    scene.interrupt(SLOW, "after", "put_if", "h", give_and_erase)
    assert scene.send(append(delta={"user:k": b"TEXT1;"}), SLOW).answered
    assert not any(timeline.value for timeline in scene.model.shared.timelines.values())


@race
def a_second_transfer_finishes_with_the_first_ones_copy(scene):
    scene.send(put_entry(DEFAULT_ACTOR))
    scene.interrupt(SLOW, "after", "put_if", "h", lambda: scene.send(give_entry()), skip=1)
    assert scene.send(give_entry(), SLOW).answered
    assert entries(scene) == [("u", "content")]


@race
def a_delete_loses_its_race_and_is_refused_after_a_backup(scene):
    scene.send(create())
    scene.back_up()
    scene.wait(31)
    (session,) = scene.model.sessions.live()
    scene.interrupt(EXACT, "before", "put_if", "h", lambda: scene.send(Update("s"), FAST))
    assert not scene.send(Delete("s", session.head.revision)).answered


@race
def a_writer_dies_before_its_follow_up_and_nobody_reads(scene):
    scene.send(create())
    scene.wait(300)
    scene.sweep()
    scene.interrupt(SLOW, "after", "put_if", "h", scene.crash)
    scene.send(append(delta=LARGE_DELTA), SLOW)


@race
def a_transfer_dies_before_the_children(scene):
    scene.send(unowned())
    scene.send(unowned("child", parent="s"))
    scene.interrupt(SLOW, "after", "put_if", "h", scene.crash)
    scene.send(give(), SLOW)


@pytest.mark.parametrize("script", RACES, ids=lambda script: script.__name__)
def test_the_promises_hold_when(script):
    Scene().perform(script)


CAUGHT_BY = {
    "a delete leaves no tombstone": a_create_is_resent_after_its_delete,
    "a child does not win a write on its parent": a_child_is_born_behind_a_plain_deletes_list,
    "a pointer is written with no job": a_sweeper_dies_between_a_pointer_and_its_job,
    "a delete passes over an expired child": (
        a_slower_clock_extends_a_child_that_a_delete_has_seen_expired
    ),
    "a follow-up's job does nothing": a_writer_dies_before_its_follow_up_and_nobody_reads,
    "a transfer's job leaves the descendants": a_transfer_dies_before_the_children,
    "an expired session is purged with no tombstone": (
        an_extension_is_under_way_as_the_sweeper_finds_the_session_expired
    ),
    "memory is purged without a fence": (
        an_entry_is_being_rewritten_as_an_earlier_job_finds_its_new_text
    ),
    "a follow-up is repeated after its session's erasure": (
        a_follow_up_stalls_while_a_reader_does_it_and_its_actor_is_erased
    ),
    "a transfer withdraws a copy that another has relied on": (
        a_second_transfer_finishes_with_the_first_ones_copy
    ),
    "a fork goes on after its source's transfer": a_source_is_transferred_before_its_fork_is_listed,
    "the row of a failed change of speakers stays": (
        a_transfer_dies_as_it_tells_a_fork_and_the_source_is_deleted
    ),
    "a late record hides an outcome": a_pops_first_audit_record_lands_again_after_its_outcome,
    "reapply repeats a refused removal": a_delete_loses_its_race_and_is_refused_after_a_backup,
}


@pytest.mark.parametrize("name", [name for name in MUTANTS if not MUTANTS[name].mix])
def test_a_missing_safeguard_is_caught(name):
    with pytest.raises(ViolationError, match=MUTANTS[name].symptom):
        Scene().perform(CAUGHT_BY[name], MUTANTS[name].patches())
