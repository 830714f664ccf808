//! The QAT engine over a device that is busy, fails or lies.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use nearside_qat_io::{Device, DeviceSession, Engine, Progress, device_engine, software_engine};
use parking_lot::Mutex;

use crate::engine::{conforms, inflates_raw_streams};
use crate::samples::{bgzf_member, deflate, gunzip, gzip, qz_member, text, usage};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fault {
    #[default]
    None,
    Busy,
    Fails,
    /// Also opens no further session.
    Gone,
    WrongBytes,
    StopsEarly,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    fault: Fault,
    sessions: usize,
    calls: usize,
}

#[derive(Clone, Debug, Default)]
struct Fake(Arc<Mutex<State>>);

pub(crate) fn fake_engine(fault: Fault) -> (Arc<dyn Engine>, Arc<Mutex<State>>) {
    let device = Fake::default();
    let engine = device_engine(device.clone()).unwrap();
    device.0.lock().fault = fault;
    (engine, device.0)
}

impl Device for Fake {
    fn is_hardware(&self) -> bool {
        true
    }

    fn open_session(&self) -> io::Result<Box<dyn DeviceSession>> {
        let mut state = self.0.lock();
        if state.fault == Fault::Gone {
            return Err(ErrorKind::NotFound.into());
        }
        state.sessions += 1;
        Ok(Box::new(self.clone()))
    }
}

impl Fake {
    fn answer(&self, mut consumed: usize, output: &mut [u8]) -> io::Result<Progress> {
        let (mut state, produced) = (self.0.lock(), output.len());
        state.calls += 1;
        match state.fault {
            Fault::None => {}
            Fault::Busy => return Err(ErrorKind::ResourceBusy.into()),
            Fault::Fails | Fault::Gone => return Err(io::Error::other("injected")),
            Fault::WrongBytes => output[produced - 8] ^= 1,
            Fault::StopsEarly => consumed -= 1,
        }
        Ok(Progress { consumed, produced })
    }
}

/// Insists on what real hardware needs.
impl DeviceSession for Fake {
    fn inflate(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        assert!(input.len() >= 24 && input[3] == 0 && output.len() <= 512 << 10);
        software_engine().gunzip(input, output)?;
        self.answer(input.len(), output)
    }

    fn inflate_raw(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        assert!(input.len() >= 24 && output.len() <= 512 << 10);
        let size = software_engine().inflate_raw(input, output)?;
        self.answer(input.len(), &mut output[..size])
    }

    fn deflate(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        assert!((1024..=512 << 10).contains(&input.len()));
        let member = gzip(input);
        output[..member.len()].copy_from_slice(&member);
        self.answer(input.len(), &mut output[..member.len()])
    }
}

fn there_and_back(engine: &dyn Engine, size: usize) {
    let (plain, mut member, mut output) = (text(size), Vec::new(), vec![0; size]);
    engine.gzip(&plain, &mut member).unwrap();
    engine.gunzip(&member, &mut output).unwrap();
    assert!(output == plain && gunzip(&member) == plain);
}

#[test]
fn the_engine_conforms_on_a_working_and_on_a_lying_device() {
    for fault in [Fault::None, Fault::WrongBytes] {
        conforms(fake_engine(fault).0.as_ref());
    }
}

#[test]
fn hardware_gets_only_what_it_accepts_through_one_pooled_session() {
    let (engine, state) = fake_engine(Fault::None);
    for size in [1000, 4000, 600_000] {
        there_and_back(engine.as_ref(), size);
    }
    for member in [bgzf_member(&text(2000)), qz_member(&text(2000))] {
        engine.gunzip(&member, &mut [0; 2000]).unwrap();
    }
    assert_eq!(usage(engine.as_ref(), "qat-hardware"), (8000, 4000, 0));
    assert_eq!(usage(engine.as_ref(), "software"), (601_000, 601_000, 0));
    assert_eq!(state.lock().sessions, 1);
}

#[test]
fn each_call_falls_back_and_only_a_busy_session_is_used_again() {
    let cases = [
        (Fault::Busy, 1),
        (Fault::Fails, 3),
        (Fault::Gone, 2),
        (Fault::WrongBytes, 3),
        (Fault::StopsEarly, 3),
    ];
    for (fault, sessions) in cases {
        let (engine, state) = fake_engine(fault);
        there_and_back(engine.as_ref(), 4000);
        assert_eq!(
            usage(engine.as_ref(), "qat-hardware"),
            (0, 0, 2),
            "{fault:?}"
        );
        assert_eq!(
            usage(engine.as_ref(), "software"),
            (4000, 4000, 0),
            "{fault:?}"
        );

        state.lock().fault = Fault::None;
        there_and_back(engine.as_ref(), 3000);
        assert_eq!(
            usage(engine.as_ref(), "qat-hardware"),
            (3000, 3000, 2),
            "{fault:?}"
        );
        assert_eq!(state.lock().sessions, sessions, "{fault:?}");
    }
}

#[test]
fn a_raw_stream_falls_back_like_a_member() {
    for fault in [
        Fault::None,
        Fault::Busy,
        Fault::Fails,
        Fault::Gone,
        Fault::StopsEarly,
    ] {
        let (engine, mut output) = (fake_engine(fault).0, vec![0; 20_000]);
        let size = engine.inflate_raw(&deflate(&text(9000)), &mut output);
        assert!(output[..size.unwrap()] == text(9000));
        let expected = match fault {
            Fault::None => [(9000, 0, 0), (0, 0, 0)],
            _ => [(0, 0, 1), (9000, 0, 0)],
        };
        let used = ["qat-hardware", "software"].map(|name| usage(engine.as_ref(), name));
        assert_eq!(used, expected, "{fault:?}");
        inflates_raw_streams(engine.as_ref());
    }
}

#[test]
fn a_device_that_keeps_failing_is_rested_but_a_busy_one_is_not() {
    for (fault, is_rested) in [(Fault::Fails, true), (Fault::Busy, false)] {
        let (engine, state) = fake_engine(fault);
        for _ in 0..20 {
            there_and_back(engine.as_ref(), 2000);
        }
        assert_eq!(usage(engine.as_ref(), "qat-hardware"), (0, 0, 40));
        assert_eq!(state.lock().calls < 40, is_rested);
    }
}

#[test]
fn corrupt_data_is_not_blamed_on_the_device() {
    let (engine, _) = fake_engine(Fault::None);
    let mut member = gzip(&text(2000));
    member[40] ^= 1;
    for _ in 0..40 {
        assert!(engine.gunzip(&member, &mut [0; 2000]).is_err());
    }
    there_and_back(engine.as_ref(), 2000);
    assert_eq!(usage(engine.as_ref(), "qat-hardware"), (2000, 2000, 0));
}
