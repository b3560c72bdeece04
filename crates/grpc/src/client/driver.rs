//! The one task behind a client. The session decides what to send and where; this only moves it.

use super::route::Route;
use regnal_node::{Clock, calls::Dispatcher};
use regnal_replica::Response;
use std::{future::poll_fn, task::Poll, time::Duration};

/// Runs until the callers are closed and their calls have ended.
pub(super) async fn run(mut dispatcher: Dispatcher, mut routes: Vec<Route>, patience: Duration) {
    let (mut clock, mut cluster) = (Clock::start(), None);
    loop {
        let now = clock.now();
        for route in &mut routes {
            route.close_if_foreign(cluster, &mut dispatcher);
            route.close_if_stalled(now, patience, &mut dispatcher);
        }
        dispatcher.flush(now);
        while let Some((attempt, request)) = dispatcher.poll_request() {
            let route = attempt.route % routes.len();
            if let Err(cause) = routes[route].send(attempt, request, now) {
                dispatcher.handle_response(attempt, Response::Refused(cause));
            }
        }
        if dispatcher.is_finished() {
            return;
        }
        let has_unwoken = dispatcher.wake_callers();
        if has_unwoken {
            tokio::task::yield_now().await;
        }
        tokio::task::consume_budget().await;
        poll_fn(|context| {
            let (now, mut has_news) = (clock.now(), has_unwoken);
            for route in &mut routes {
                has_news |= route.poll(context, now, &mut cluster, &mut dispatcher);
            }
            if has_news || dispatcher.poll_news(context) || clock.poll_alarm(context, dispatcher.next_deadline()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}
