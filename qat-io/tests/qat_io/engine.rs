//! The suite that every engine passes, and the choice of an engine.

use std::io::Read;
use std::sync::Arc;

use flate2::bufread::GzDecoder;
use flate2::{Compression, GzBuilder};
use nearside_qat_io::{Codec, Engine, open_engine, software_engine};

use crate::samples::{bgzf_member, bomb, deflate, gzip, noise, qz_member, text, usage};
use crate::{parquet_writer, whole_object};

const HARDWARE_LIMIT: usize = 512 << 10;

/// Inflates in both ways, which must agree.
fn inflate(engine: &dyn Engine, input: &[u8], size: usize) -> Option<Vec<u8>> {
    let (mut output, mut appended) = (vec![0; size], b"kept".to_vec());
    let output = engine.gunzip(input, &mut output).ok().map(|()| output);
    assert_eq!(
        engine.gunzip_append(input, size, &mut appended).is_ok(),
        output.is_some()
    );
    assert!(appended == [b"kept", output.as_deref().unwrap_or_default()].concat());
    output
}

pub(crate) fn conforms(engine: &dyn Engine) {
    exchanges_members_with_others(engine);
    inflates_every_member_and_header(engine);
    refuses_a_wrong_size(engine);
    refuses_truncation_and_damage(engine);
    serves_several_threads(engine);
}

/// Not a part of [`conforms`], since nothing can show that a device lied about such a stream.
pub(crate) fn inflates_raw_streams(engine: &dyn Engine) {
    let inflate = |stream: &[u8], room: usize| {
        let mut output = vec![0; room];
        let size = engine.inflate_raw(stream, &mut output).ok()?;
        Some(output[..size].to_vec())
    };
    for plain in [0, 1, 70_000]
        .into_iter()
        .flat_map(|it| [text(it), noise(it)])
    {
        for room in [plain.len(), HARDWARE_LIMIT, HARDWARE_LIMIT + 1] {
            assert!(inflate(&deflate(&plain), room).unwrap() == plain);
        }
    }
    for plain in [text(9000), noise(2000)] {
        let stream = deflate(&plain);
        assert_eq!(inflate(&stream, plain.len() - 1), None);
        for cut in [2, 3, 100, stream.len() / 2] {
            assert_eq!(inflate(&stream[..stream.len() - cut], 20_000), None);
            assert!(inflate(&stream, 20_000).unwrap() == plain);
        }
    }
}

fn exchanges_members_with_others(engine: &dyn Engine) {
    let software = software_engine();
    let sizes = [0, 1, 1023, 1024, 70_000, HARDWARE_LIMIT, HARDWARE_LIMIT + 1];
    for plain in sizes.into_iter().flat_map(|size| [text(size), noise(size)]) {
        let mut ours = b"kept".to_vec();
        engine.gzip(&plain, &mut ours).unwrap();
        let ours = ours.strip_prefix(b"kept").unwrap();
        assert_eq!(ours[..4], [0x1f, 0x8b, 8, 0]);
        let (mut first_member, mut read) = (GzDecoder::new(ours), Vec::new());
        first_member.read_to_end(&mut read).unwrap();
        assert!(read == plain && first_member.into_inner().is_empty());
        assert!(inflate(software.as_ref(), ours, plain.len()).unwrap() == plain);

        let mut softwares = Vec::new();
        software.gzip(&plain, &mut softwares).unwrap();
        for member in [ours, &softwares, &gzip(&plain)] {
            assert!(inflate(engine, member, plain.len()).unwrap() == plain);
        }
    }
}

fn inflates_every_member_and_header(engine: &dyn Engine) {
    let plain = text(6000);
    let (start, end) = plain.split_at(2000);
    let mut named = Vec::new();
    let header = GzBuilder::new().filename("name").comment("comment");
    header
        .read(&plain[..], Compression::fast())
        .read_to_end(&mut named)
        .unwrap();
    for input in [
        [gzip(start), gzip(b""), gzip(end), gzip(b"")].concat(),
        [gzip(b""), gzip(&plain)].concat(),
        [bgzf_member(start), qz_member(end)].concat(),
        bgzf_member(&plain),
        qz_member(&plain),
        named,
    ] {
        assert!(inflate(engine, &input, plain.len()).unwrap() == plain);
    }
}

fn refuses_a_wrong_size(engine: &dyn Engine) {
    let member = gzip(&text(2000));
    for size in [0, 1999, 2001] {
        assert_eq!(inflate(engine, &member, size), None, "size {size}");
    }
    for size in [0, 2000, 3999, 4001] {
        assert_eq!(
            inflate(engine, &member.repeat(2), size),
            None,
            "size {size}"
        );
    }
    let mut bomb = bomb(4 << 20);
    let size_field = bomb.len() - 4;
    bomb[size_field..].copy_from_slice(&2000u32.to_le_bytes());
    assert_eq!(inflate(engine, &bomb, 2000), None);
}

fn refuses_truncation_and_damage(engine: &dyn Engine) {
    let plain = text(2000);
    let member = gzip(&plain);
    let trailer = &member[member.len() - 8..];
    for position in 0..member.len() {
        assert_eq!(
            inflate(engine, &member[..position], 2000),
            None,
            "cut at {position}"
        );
        // With the right trailer it looks whole, and reaches a device.
        if position < member.len() - 9 {
            let shortened = [&member[..position], trailer].concat();
            assert_eq!(inflate(engine, &shortened, 2000), None, "gap at {position}");
        }
        let mut damaged = member.clone();
        damaged[position] ^= 0x55;
        if let Some(output) = inflate(engine, &damaged, 2000) {
            // Only bytes that nothing reads, such as the time, may pass.
            assert!(
                output == plain && position < member.len() - 8,
                "byte {position}"
            );
        }
        assert!(
            inflate(engine, &member, 2000).unwrap() == plain,
            "after {position}"
        );
    }
    assert_eq!(
        inflate(engine, &[&member, &b"junk"[..], trailer].concat(), 2000),
        None
    );
}

fn serves_several_threads(engine: &dyn Engine) {
    std::thread::scope(|scope| {
        for thread in 0..6 {
            scope.spawn(move || {
                for round in 0..10 {
                    let (plain, mut member) = (text(5000 + thread * 100 + round), Vec::new());
                    engine.gzip(&plain, &mut member).unwrap();
                    assert!(inflate(engine, &member, plain.len()).unwrap() == plain);
                }
            });
        }
    });
}

/// The suite, then the readers and writers. Returns the usage of the back end `name`.
async fn exercise(engine: &Arc<dyn Engine>, name: &str) -> (u64, u64, u64) {
    conforms(engine.as_ref());
    inflates_raw_streams(engine.as_ref());
    whole_object::round_trip(engine).await;
    parquet_writer::round_trip(engine);
    usage(engine.as_ref(), name)
}

#[tokio::test]
async fn the_software_engine_conforms() {
    let engine = open_engine(Codec::Software).unwrap();
    let (inflated, deflated, fallbacks) = exercise(&engine, "software").await;
    assert!(inflated > 0 && deflated > 0 && fallbacks == 0);
    for name in ["qat-hardware", "qat-software"] {
        assert_eq!(usage(engine.as_ref(), name), (0, 0, 0));
    }
}

#[tokio::test]
#[ignore = "needs QATzip: run under .ci/with-qatzip"]
async fn qatzip_conforms_in_software_and_is_not_called_hardware() {
    let engine = open_engine(Codec::QatSoftware).unwrap();
    whole_object::round_trip(&engine).await;
    parquet_writer::round_trip(&engine);
    let before = usage(engine.as_ref(), "qat-software").0;
    inflates_raw_streams(engine.as_ref());
    let (inflated, _, fallbacks) = usage(engine.as_ref(), "qat-software");
    assert!(inflated >= before + 4 * 70_000 && fallbacks == 0);

    let (inflated, deflated, _) = exercise(&engine, "qat-software").await;
    assert!(inflated > 0 && deflated > 0);
    assert_eq!(usage(engine.as_ref(), "qat-hardware"), (0, 0, 0));
    assert!(engine.name().starts_with("software"));
}

#[test]
#[ignore = "needs QATzip: run under .ci/with-qatzip"]
fn qatzip_alone_is_not_taken_for_a_device() {
    let _initialized_with_software = open_engine(Codec::QatSoftware).unwrap();
    auto_takes_a_device_exactly_if_there_is_one();
}

#[tokio::test]
#[ignore = "needs a QAT device and QATzip"]
async fn qat_device_conforms_and_does_the_work() {
    let engine = open_engine(Codec::Qat).unwrap();
    inflates_raw_streams(engine.as_ref());
    assert!(usage(engine.as_ref(), "qat-hardware").0 > 0);
    let (inflated, deflated, _) = exercise(&engine, "qat-hardware").await;
    println!("{:#?}", engine.usage());
    assert!(inflated > 0 && deflated > 0);
}

#[test]
fn auto_takes_a_device_exactly_if_there_is_one() {
    let auto = open_engine(Codec::Auto).unwrap();
    match open_engine(Codec::Qat) {
        Ok(qat) => {
            assert_eq!(auto.name(), qat.name());
            let drivers = ["/sys/module/intel_qat", "/dev/vfio", "/dev/qat_adf_ctl"];
            assert!(
                drivers
                    .iter()
                    .any(|path| std::path::Path::new(path).exists())
            );
        }
        Err(error) => {
            assert_eq!(auto.name(), software_engine().name());
            let message = error.to_string();
            assert!(
                message.starts_with("the codec qat is not available: "),
                "{message}"
            );
        }
    }
}

#[test]
fn a_codec_is_read_and_shown_by_its_name() {
    for name in ["auto", "qat", "qat-software", "software"] {
        assert_eq!(name.parse::<Codec>().unwrap().to_string(), name);
    }
    assert_eq!(Codec::default(), Codec::Auto);
    let message = "zip".parse::<Codec>().unwrap_err().to_string();
    assert!(message.contains("qat-software"), "{message}");
}
