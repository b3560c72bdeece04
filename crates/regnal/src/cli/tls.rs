use crate::config::{self, value};
use crate::grpc::Tls;
use clap::{ArgMatches, Args, Command, FromArgMatches, error::ErrorKind};
use std::path::PathBuf;

/// A client's TLS files. They are read with the flags, so a bad one is wrong usage and nothing is tried.
#[derive(Clone, Debug)]
pub(super) struct TlsArgs(pub(super) Option<Tls>);

#[derive(Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
struct Flags {
    /// The certificates of the CAs to trust, for a cluster that uses TLS
    #[arg(long, env = "REGNAL_TLS_CA", value_name = "PATH", value_parser = value::parse::<PathBuf>)]
    tls_ca: Option<PathBuf>,
    /// This caller's certificate
    #[arg(long, env = "REGNAL_TLS_CERT", value_name = "PATH", value_parser = value::parse::<PathBuf>)]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "REGNAL_TLS_KEY", value_name = "PATH", value_parser = value::parse::<PathBuf>)]
    tls_key: Option<PathBuf>,
}

impl FromArgMatches for TlsArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<TlsArgs, clap::Error> {
        let Flags { tls_ca, tls_cert, tls_key } = Flags::from_arg_matches(matches)?;
        let usage = |why: &dyn ToString| clap::Error::raw(ErrorKind::InvalidValue, why.to_string());
        let files = config::tls_files(tls_ca, tls_cert, tls_key).map_err(|error| usage(&error))?;
        files.map(Tls::load).transpose().map(TlsArgs).map_err(|error| usage(&error))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = TlsArgs::from_arg_matches(matches)?.0.or(self.0.take());
        Ok(())
    }
}

impl Args for TlsArgs {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
