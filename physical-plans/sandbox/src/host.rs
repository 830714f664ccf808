//! What a running module may ask for, and the account of what it has taken.

use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use tokio_util::sync::CancellationToken;

use crate::error::quoted;
use crate::layout::{self, Offered, within};
use crate::limits::{Allowance, mebibytes};
use crate::ports::Ports;
use crate::signature::Signature;
use crate::{Error, ProgramLimits, Result, Type};

/// A function holds up a thread of the query, where a task has its own.
const CALLS_IN_THE_TIME_LIMIT: u32 = 10;

#[derive(Debug)]
pub(crate) enum Grant {
    /// A function gets nothing, and owes a value for each of its rows.
    Function {
        owed: usize,
        values: Vec<ArrayRef>,
        stop: CancellationToken,
    },
    Task(Ports),
}

#[derive(Debug)]
pub(crate) struct ModuleHost {
    pub(crate) memory: Allowance,
    pub(crate) grant: Grant,
    offered: Option<Offered>,
    output: (SchemaRef, Vec<Type>),
    emitted_bytes: u64,
    most_output_bytes: u64,
    /// Moved on by each wait at a port.
    started: Instant,
    most_time: Duration,
}

impl ModuleHost {
    pub(crate) fn new(
        limits: &ProgramLimits,
        memory: Allowance,
        signature: &Signature,
        arguments: Offered,
        grant: Grant,
    ) -> Self {
        Self {
            memory,
            offered: Some(arguments),
            output: (signature.output.schema(), signature.output.types()),
            emitted_bytes: 0,
            most_output_bytes: limits.output_bytes,
            started: Instant::now(),
            most_time: match grant {
                Grant::Function { .. } => limits.time / CALLS_IN_THE_TIME_LIMIT,
                Grant::Task(_) => limits.time,
            },
            grant,
        }
    }

    /// Whether it may go on.
    pub(crate) fn check(&self) -> Result<()> {
        let (Grant::Function { stop, .. } | Grant::Task(Ports { stop, .. })) = &self.grant;
        if stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        if self.started.elapsed() > self.most_time {
            let seconds = self.most_time.as_secs_f64();
            return Err(Error::Limit(format!(
                "ran for more than {seconds} s; raise --program-timeout"
            )));
        }
        Ok(())
    }

    pub(crate) fn ports(&mut self) -> Result<&mut Ports> {
        match &mut self.grant {
            Grant::Task(ports) => Ok(ports),
            Grant::Function { .. } => Err(Error::Failed(
                "made a call that only a task may make".to_owned(),
            )),
        }
    }

    pub(crate) fn offered_size(&self) -> u32 {
        self.offered.as_ref().map_or(0, Offered::size)
    }

    pub(crate) fn take(&mut self, memory: &mut [u8], address: u32) -> Result<()> {
        let none = || Error::Failed("took a batch when none was offered".to_owned());
        self.offered.take().ok_or_else(none)?.write(memory, address)
    }

    pub(crate) fn receive(&mut self) -> Result<u32> {
        let batch = self.waiting(Ports::receive)?;
        self.offered = batch.map(|batch| Offered::new(batch.columns(), batch.num_rows()));
        Ok(self.offered_size())
    }

    pub(crate) fn emit(&mut self, memory: &[u8], port: u32, rows: u32, address: u32) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let (columns, bytes) = layout::read(memory, address, rows, &self.output.1)?;
        self.emitted_bytes += bytes;
        if self.emitted_bytes > self.most_output_bytes {
            let most = mebibytes(self.most_output_bytes);
            return Err(Error::Limit(format!(
                "emitted more than {most}; raise --program-output"
            )));
        }
        if let Grant::Function { owed, values, .. } = &mut self.grant {
            let too_many =
                || Error::Failed("emitted more values than it was given rows".to_owned());
            *owed = owed.checked_sub(rows as usize).ok_or_else(too_many)?;
            values.extend(columns);
            return Ok(());
        }
        let batch = RecordBatch::try_new(self.output.0.clone(), columns);
        let batch = batch.map_err(|error| Error::Failed(format!("emitted no batch: {error}")))?;
        self.waiting(|ports| ports.send(port, batch))
    }

    pub(crate) fn fail(&self, memory: &[u8], address: u32, length: u32) -> Result<()> {
        let message = quoted(&memory[within(memory, address, length.into())?]);
        Err(Error::Failed(format!("failed with {message}")))
    }

    pub(crate) fn object_name(
        &mut self,
        memory: &mut [u8],
        object: u32,
        address: u32,
        room: u32,
    ) -> Result<u32> {
        let name = self.ports()?.objects.get(object)?.0.as_bytes();
        let length = name.len().min(room as usize);
        let place = within(memory, address, length as u64)?;
        memory[place].copy_from_slice(&name[..length]);
        Ok(name.len() as u32)
    }

    pub(crate) fn open(&mut self, memory: &[u8], address: u32, length: u32) -> Result<u32> {
        let name = &memory[within(memory, address, length.into())?];
        Ok(self.ports()?.objects.find(name)?.unwrap_or(u32::MAX))
    }

    pub(crate) fn read(
        &mut self,
        memory: &mut [u8],
        object: u32,
        offset: u64,
        address: u32,
        room: u32,
    ) -> Result<u32> {
        let place = within(memory, address, room.into())?;
        Ok(self.ports()?.read(object, offset, &mut memory[place])? as u32)
    }

    fn waiting<T>(&mut self, wait: impl FnOnce(&mut Ports) -> Result<T>) -> Result<T> {
        let before = Instant::now();
        let outcome = wait(self.ports()?);
        self.started += before.elapsed();
        outcome
    }
}
