//! The binding against the real header and library.

use std::mem::offset_of;
use std::process::Command;

use nearside_qatzip_sys::*;

fn field_size<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

/// C conditions that hold if the header lays the structure out as we do.
macro_rules! layout {
    ($name:ident: $($field:ident),+) => {{
        let c = concat!(stringify!($name), "_T");
        vec![
            format!("sizeof({c}) == {}", size_of::<$name>()),
            format!("_Alignof({c}) == {}", align_of::<$name>()),
            $(format!(
                "offsetof({c}, {0}) == {1} && sizeof((({c} *)0)->{0}) == {2}",
                stringify!($field),
                offset_of!($name, $field),
                field_size(|value: &$name| &value.$field),
            )),+
        ]
    }};
}

macro_rules! constants {
    ($($name:ident),+) => { vec![$(format!("{} == {}", stringify!($name), $name)),+] };
}

fn signatures() -> Vec<String> {
    let buffers = "QzSession_T *, const unsigned char *, unsigned *, unsigned char *, unsigned *";
    [
        ("qzInit", "QzSession_T *, unsigned char"),
        ("qzGetDefaultsDeflate", "QzSessionParamsDeflate_T *"),
        (
            "qzSetupSessionDeflate",
            "QzSession_T *, QzSessionParamsDeflate_T *",
        ),
        ("qzCompress", &format!("{buffers}, unsigned")),
        ("qzDecompress", buffers),
        ("qzTeardownSession", "QzSession_T *"),
    ]
    .map(|(name, arguments)| format!("_Generic(&{name}, int (*)({arguments}): 1, default: 0)"))
    .into()
}

#[test]
#[ignore = "needs QATzip's header: run under .ci/with-qatzip"]
fn qatzip_header_agrees_with_the_binding() {
    let conditions = [
        layout!(QzSession: hw_session_stat, thd_sess_stat, internal, total_in, total_out),
        layout!(QzSessionParamsCommon: direction, comp_lvl, comp_algorithm, max_forks, sw_backup,
            hw_buff_sz, strm_buff_sz, input_sz_thrshold, req_cnt_thrshold, wait_cnt_thrshold,
            polling_mode, is_sensitive_mode),
        layout!(QzSessionParamsDeflate: common_params, huffman_hdr, data_fmt),
        constants!(
            QZ_OK,
            QZ_DUPLICATE,
            QZ_NO_HW,
            QZ_NOSW_NO_HW,
            QZ_NOSW_NO_INST_ATTACH
        ),
        constants!(
            QZ_DIR_BOTH,
            QZ_DEFLATE_4B,
            QZ_DEFLATE_GZIP,
            QZ_HW_BUFF_MAX_SZ,
            QZ_COMP_THRESHOLD_DEFAULT
        ),
        signatures(),
    ];
    let mut program = "#include <stddef.h>\n#include <qatzip.h>\n".to_owned();
    for condition in conditions.concat() {
        program += &format!("_Static_assert({condition}, \"{condition}\");\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("layout.c");
    std::fs::write(&source, program).unwrap();

    let mut compiler = Command::new("cc");
    if let Some(include) = std::env::var_os("QATZIP_INCLUDE_DIR") {
        compiler.arg("-I").arg(include);
    }
    let output = compiler.arg("-fsyntax-only").arg(source).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs QATzip: run under .ci/with-qatzip"]
fn qatzip_defaults_arrive_in_the_right_fields() {
    let library = Library::load().unwrap();
    let mut params = QzSessionParamsDeflate::default();
    // SAFETY: `params` is a writable structure of the type that the function fills.
    let status = unsafe { (library.get_defaults_deflate)(&mut params) };
    assert_eq!(status, QZ_OK);
    let common = params.common_params;
    assert_eq!(common.direction, QZ_DIR_BOTH);
    assert_eq!(common.hw_buff_sz, 64 * 1024);
    assert_eq!(common.input_sz_thrshold, QZ_COMP_THRESHOLD_DEFAULT);
}

/// The engine makes these calls only where there is a device.
#[test]
#[ignore = "needs QATzip: run under .ci/with-qatzip"]
fn qatzip_public_calls_give_back_what_went_in() {
    let library = Library::load().unwrap();
    let (mut session, mut params) = (QzSession::default(), QzSessionParamsDeflate::default());
    let (plain, mut member, mut output) = ([7; 4000], [0; 4000], [0; 4000]);
    let (mut consumed, mut member_bytes, mut produced) = (4000, 4000, 4000);
    // SAFETY: the calls come in the library's order, with the lengths of their buffers.
    let statuses = unsafe {
        [
            (library.init)(&mut session, 1),
            (library.get_defaults_deflate)(&mut params),
            (library.setup_session_deflate)(&mut session, &mut params),
            (library.compress)(
                &mut session,
                plain.as_ptr(),
                &mut consumed,
                member.as_mut_ptr(),
                &mut member_bytes,
                1,
            ),
            (library.decompress)(
                &mut session,
                member.as_ptr(),
                &mut member_bytes,
                output.as_mut_ptr(),
                &mut produced,
            ),
            (library.teardown_session)(&mut session),
        ]
    };
    assert_eq!(statuses, [QZ_OK; 6]);
    assert_eq!((consumed, produced), (4000, 4000));
    assert!(member_bytes < 4000 && output == plain);
}
