//! The states and kinds that Postgres stores as text.

use serde::{Deserialize, Serialize};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgTypeInfo, PgValueRef};
use sqlx::{Decode, Encode, Postgres, Type};

/// Defines enums that are snake-case text in JSON, in messages and in Postgres. Each names the CHECK constraint that
/// lists the same values.
macro_rules! text_enums {
    ($($(#[$doc:meta])* $name:ident in $constraint:literal { $($variants:tt)* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
            #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
            #[serde(rename_all = "snake_case")]
            #[strum(serialize_all = "snake_case")]
            pub enum $name { $($variants)* }

            impl Type<Postgres> for $name {
                fn type_info() -> PgTypeInfo {
                    <str as Type<Postgres>>::type_info()
                }
            }

            impl Encode<'_, Postgres> for $name {
                fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                    <&str as Encode<Postgres>>::encode(self.into(), buffer)
                }
            }

            impl Decode<'_, Postgres> for $name {
                fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                    let text = value.as_str()?;
                    Ok(text.parse().map_err(|_| format!("this release does not know {text:?}: upgrade icepatrol"))?)
                }
            }
        )*

        #[cfg(test)]
        const CONSTRAINTS: &[(&str, &[&str])] = &[$(($constraint, <$name as strum::VariantNames>::VARIANTS)),*];
    };
}

text_enums! {
    /// A table's format.
    #[derive(Default)]
    Format in "tables_format_check" { #[default] Iceberg, Lance }

    /// What a job does. A `Tick` only records that scheduled cycles were missed, and is never claimed.
    JobKind in "jobs_kind_check" { Discover, Scan, Plan, Apply, Tick, Check, Search }

    JobState in "jobs_state_check" { Queued, Running, Succeeded, Skipped, Failed, Cancelled }

    /// How deep a scan goes. `Auto` is deep when the table's last deep scan is old enough.
    Tier in "jobs_tier_check" { Auto, Quick, Deep }

    /// The kinds of maintenance that icepatrol applies.
    PlanKind in "plans_kind_check" {
        RewriteDeletes, CompactSmallFiles, ConvertEqualityDeletes, RewriteManifests, ExpireSnapshots, CleanupOrphans,
        FoldIndexes, RepairTable, RestoreFiles, PurgeTrash, RollbackRewrite, RemoveLocation, ClusterData
    }

    /// docs/maintenance.md describes each state.
    PlanState in "plans_state_check" {
        Planning, Planned, NothingToDo, Queued, Applying, Applied, Partial, Refused, Failed, Expired, Cancelled
    }

    PlanFileState in "plan_files_state_check" {
        Planned, Deleted, Rewritten, Converted, Trashed, Restored, Kept, Missing, Failed
    }

    RecommendationStatus in "recommendations_status_check" { Open, Dismissed, Resolved }

    Severity in "recommendations_severity_check" { Warning, Critical }
}

#[cfg(test)]
mod tests {
    use sqlx::Connection;

    use super::*;
    use crate::db::migrate::migrations;

    #[tokio::test]
    async fn each_enum_has_the_values_of_its_check_constraint() {
        let url = std::env::var("RIG_POSTGRES_URL").expect("run the tests with `make test`");
        let mut connection = sqlx::PgConnection::connect(&url).await.unwrap();
        // Nothing is committed.
        let setup = "BEGIN; CREATE SCHEMA icepatrol_private; SET LOCAL search_path = icepatrol_private";
        sqlx::raw_sql(setup).execute(&mut connection).await.unwrap();
        let mut steps = migrations::runner().get_migrations().clone();
        steps.sort();
        for step in steps {
            sqlx::raw_sql(sqlx::AssertSqlSafe(step.sql().unwrap())).execute(&mut connection).await.unwrap();
        }
        for (constraint, variants) in CONSTRAINTS {
            let values = "SELECT (regexp_matches(pg_get_constraintdef(oid), '''(\\w+)''', 'g'))[1]
                          FROM pg_constraint WHERE conname = $1";
            let found: Vec<String> =
                sqlx::query_scalar(values).bind(constraint).fetch_all(&mut connection).await.unwrap();
            assert_eq!(found, *variants, "{constraint}");
        }
    }
}
