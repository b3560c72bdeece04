//! Charges a connection for what a call holds on its way in and out, whichever service it is for.

use super::{Account, Charge};
use http_body_util::BodyExt;
use tonic::{body::Body, codegen::Bytes, codegen::http};

/// A rough figure for a call's task, headers and buffers.
const CALL_BYTES: usize = 8 << 10;
/// Before each gRPC message come a flag and its length.
const PREFIX_BYTES: usize = 5;

pub(crate) struct Meter {
    account: Account,
    _call: Charge,
    /// Tonic's buffer for the responses never shrinks, so this grows with the largest.
    buffer: Charge,
}

impl Meter {
    /// Charges for the call, and for tonic's buffer, which stays as large as the largest message so far.
    pub(super) fn fit(request: &mut http::Request<Body>, account: &Account) -> Meter {
        let (mut partial, mut charge) = (Partial::default(), account.buffer());
        *request.body_mut() = Body::new(std::mem::take(request.body_mut()).map_frame(move |frame| {
            frame.data_ref().into_iter().for_each(|data| charge.set(partial.largest_after(data)));
            frame
        }));
        Meter { account: account.clone(), _call: account.charge(CALL_BYTES), buffer: account.buffer() }
    }

    /// Charges for each piece of the response until it has left.
    pub(crate) fn fit_response(mut self, response: http::Response<Body>) -> http::Response<Body> {
        // An empty body would cease to look empty, and its status, which is in the headers, would be lost.
        if tonic::codegen::Body::is_end_stream(response.body()) {
            return response;
        }
        response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(|data| self.charge_for(data)))))
    }

    fn charge_for(&mut self, data: Bytes) -> Bytes {
        self.buffer.set(self.buffer.bytes().max(data.len()));
        Bytes::from_owner(Charged { _charge: self.account.charge(data.len()), data })
    }
}

struct Charged {
    data: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

/// The message that is arriving.
#[derive(Default)]
struct Partial {
    prefix: [u8; PREFIX_BYTES],
    received: usize,
    largest: usize,
}

impl Partial {
    /// The most bytes of one message that have come, with `data`.
    fn largest_after(&mut self, mut data: &[u8]) -> usize {
        while !data.is_empty() {
            let step = data.len().min(self.wanted() - self.received);
            if self.received < PREFIX_BYTES {
                self.prefix[self.received..][..step].copy_from_slice(&data[..step]);
            }
            (self.received, data) = (self.received + step, &data[step..]);
            self.largest = self.largest.max(self.received);
            if self.received == self.wanted() {
                self.received = 0;
            }
        }
        self.largest
    }

    fn wanted(&self) -> usize {
        let [_flag, length @ ..] = self.prefix;
        let length = if self.received < PREFIX_BYTES { 0 } else { u32::from_be_bytes(length) as usize };
        length.saturating_add(PREFIX_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_message_counts_wherever_the_frames_are_cut() {
        let stream = [&[0, 0, 0, 0, 2, 7, 7][..], &[0; 5], &[0, 0, 0, 1, 0, 7, 7, 7]].concat();
        for cut in 0..stream.len() {
            let mut partial = Partial::default();
            let sizes = (partial.largest_after(&stream[..cut]), partial.largest_after(&stream[cut..]));
            assert_eq!(sizes, (cut.min(7), 8));
        }
    }
}
