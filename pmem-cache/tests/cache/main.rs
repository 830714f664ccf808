//! The cache through its public interface.
//!
//! The conformance suite runs on both media, and the spool's on a device too.
//! Tests named `dax_` need persistent memory and those named `root_` mount file
//! systems: `.ci/guest` provides both.

mod damage;
mod deferred;
mod device;
mod disk;
mod format;
mod opening;
mod processes;
mod replacement;
mod spool;
mod support;
mod values;

macro_rules! conformance {
    ($($module:ident::$test:ident),* $(,)?) => {
        mod file_conformance {
            $(#[test]
            fn $test() {
                let name = concat!("file_conformance::", stringify!($test));
                crate::$module::$test(&crate::support::Site::on_file(name));
            })*
        }

        mod dax_conformance {
            $(#[test]
            #[ignore = "needs libpmem and a DAX file system in TEST_DAX_DIR, as in .ci/guest"]
            fn $test() {
                let name = concat!("dax_conformance::", stringify!($test));
                crate::$module::$test(&crate::support::Site::on_dax("TEST_DAX_DIR", name));
            })*
        }
    };
}

conformance![
    values::parts_come_back_aligned_and_uncopied,
    values::an_offer_is_served_at_once,
    values::entries_and_counters_survive_a_restart,
    values::a_pin_replaces_its_key,
    values::a_pin_evicts_but_is_never_evicted,
    values::remove_takes_cached_pinned_and_queued_entries,
    values::clear_keeps_only_pins,
    values::held_bytes_outlive_removal_and_the_handle,
    values::a_full_label_table_forgets_unused_labels,
    replacement::a_scan_leaves_the_hot_set,
    replacement::a_loop_over_more_than_the_pool_mostly_hits,
    replacement::a_new_hot_set_displaces_the_old,
    replacement::would_admit_agrees_with_offer,
    replacement::churn_keeps_the_pool_full,
    replacement::eviction_skips_what_another_handle_holds,
    damage::a_damaged_entry_is_dropped_and_filled_again,
    damage::a_damaged_pin_is_an_error_until_removed,
    damage::any_damaged_byte_of_a_pins_record_is_reported,
    damage::random_damage_never_yields_a_wrong_byte,
    damage::a_pool_that_was_cut_short_still_works,
    opening::a_new_pool_is_private_and_sparse,
    opening::a_foreign_file_is_left_untouched,
    opening::another_size_keeps_pins_or_is_refused,
    opening::a_pool_in_use_keeps_its_size,
    opening::a_deleted_pool_keeps_serving,
    opening::a_value_larger_than_the_pool_warns_once,
    opening::probe_names_the_medium_and_creates_nothing,
    opening::a_handle_beyond_the_limit_is_refused,
    processes::handles_see_each_others_changes,
    processes::a_pin_being_replaced_is_never_absent,
    processes::several_processes_share_a_pool,
    processes::a_killed_reader_holds_nothing,
    processes::kill_under_load_corrupts_nothing,
    format::the_checked_in_pool_is_readable,
    format::another_format_is_refused,
];
