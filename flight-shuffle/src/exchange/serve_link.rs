//! The end of an RDMA link whose memory is read.

use datafusion::common::Result;

use super::links::{Links, blocking, refusal};
use super::{Answers, Exchange, Inbound};
use crate::Fault;
use crate::protocol::{BodyAddress, LinkAnswer, LinkOffer, Metadata};

/// Forgets a served link when its call ends, however that ends.
struct Served<'a>(&'a Links, u64);

impl Drop for Served<'_> {
    fn drop(&mut self) {
        self.0.served.lock().remove(&self.1);
    }
}

impl Exchange {
    /// Accepts a link, and keeps it until the caller hangs up.
    pub(crate) async fn serve_link(
        &self,
        offer: LinkOffer,
        mut inbound: Inbound,
        answers: Answers,
    ) -> Result<(), Fault> {
        let fabric = self.links.fabric.clone().map_err(refusal)?;
        let link = blocking(move || {
            let link = fabric.link(offer.address.parse().ok())?;
            link.connect(&offer.details).map(|()| link)
        });
        let link = link.await?;
        let probe = link
            .expose_copy(PROBE)
            .ok_or_else(|| refusal("it may lock no more memory"))?;
        let answer = LinkAnswer {
            id: uuid::Uuid::new_v4().as_u64_pair().1,
            details: link.details(),
            probe: BodyAddress::new(probe.remote, PROBE),
        };
        self.links.served.lock().insert(answer.id, link);
        let _served = Served(&self.links, answer.id);
        answers.send(answer.to_flight());
        while inbound.next::<()>().await?.is_some() {}
        Ok(())
    }
}

const PROBE: &[u8] = b"nearside";
