//! The one check that every call passes before it reaches a service.

use super::{Visitor, meter::Meter, seats::Pool};
use crate::Rank;
use crate::generated::{client_service_server, peer_service_server};
use tonic::{Status, body::Body, codegen::http};

const STATUS_PATH: &str = "/regnal.v1.AdminService/GetStatus";

/// The kinds of thing that can be called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Service {
    Peer,
    /// All of the library's that is not named here, so that a new call is closed to clients until it is.
    Admin,
    /// Status and health.
    Probe,
    /// The client's stream, reflection and users' own services.
    Client,
}

impl Service {
    fn at(path: &str) -> Service {
        match path.split('/').nth(1).unwrap_or_default() {
            peer_service_server::SERVICE_NAME => Service::Peer,
            client_service_server::SERVICE_NAME => Service::Client,
            tonic_health::pb::health_server::SERVICE_NAME => Service::Probe,
            _ if path == STATUS_PATH => Service::Probe,
            name if name.starts_with("regnal.") => Service::Admin,
            _ => Service::Client,
        }
    }

    fn needs(self) -> Rank {
        match self {
            Service::Peer => Rank::Node,
            Service::Admin => Rank::Admin,
            Service::Probe | Service::Client => Rank::Client,
        }
    }
}

pub(crate) enum Admitted {
    Peer,
    /// Its response must pass the meter too.
    Caller(Meter),
}

/// Lets a call in, or says why not.
pub(crate) fn admit(request: &mut http::Request<Body>) -> Result<Admitted, Status> {
    let service = Service::at(request.uri().path());
    let visitor = Visitor::of(request.extensions()).clone();
    visitor.check_rank(service.needs()).map_err(Status::permission_denied)?;
    let pool = match service {
        Service::Peer => Pool::Peers,
        Service::Admin | Service::Probe => Pool::Operators,
        Service::Client if visitor.principal().is_some_and(|it| it.rank == Rank::Admin) => Pool::Operators,
        Service::Client => Pool::Clients,
    };
    visitor.sit(pool).map_err(Status::resource_exhausted)?;
    if let Some(principal) = visitor.principal() {
        request.extensions_mut().insert(principal.clone());
    }
    if service == Service::Peer {
        return Ok(Admitted::Peer);
    }
    if service == Service::Client && !visitor.account().admits_more() {
        return Err(Status::resource_exhausted("too many requests are waiting"));
    }
    Ok(Admitted::Caller(Meter::fit(request, visitor.account())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_of_the_library_that_is_not_named_needs_an_admin() {
        for path in ["/regnal.v1.AdminService/New", "/regnal.v2.New/Call", "/regnal.v1.AdminService/GetStatus/x"] {
            assert_eq!(Service::at(path).needs(), Rank::Admin, "{path}");
        }
    }
}
