//! A table's clustering on its page, and the form that plans a rewrite.

use crate::support::Env;
use crate::support::dashboard::Dashboard;

#[tokio::test]
async fn the_page_draws_the_ranges_before_and_after_and_plans_a_rewrite_with_its_options() {
    let env = Env::new().await;
    env.ok(&["demo"]).await;
    let ui = Dashboard::start(env.command(&["ui"])).await;
    let _worker = env.worker(&[]);
    let id = env.value("SELECT table_id FROM icepatrol.table_health WHERE table_name = 'payments'").await;
    let path = format!("/tables/{id}");
    let page = ui.page(&path).await;
    assert!(page.contains("account, now") && page.contains("account, after clustering, as predicted"), "{page}");
    assert_eq!(page.matches(r#"<rect class="replaced""#).count(), 18);

    env.ok(&["apply", "demo.finance.payments", "--yes"]).await;
    let page = ui.page(&path).await;
    assert!(page.contains("account, before clustering") && !page.contains("as predicted"), "{page}");

    let form = |filter| [("target", "demo.web.clicks"), ("kind", "compact_small_files"), ("partition_filter", filter)];
    ui.until(&ui.submit("/rewrites", &form("region = 'asia'")).await.location(), "Rewrites 16 data files").await;
    // Planning again must keep the filter, or it would take the whole table.
    let refused =
        ui.until(&ui.submit("/rewrites", &form("regio = asia")).await.location(), "did you mean region?").await;
    assert!(
        refused.contains(r#"name="partition_filter" value="regio = asia""#)
            && refused.contains(r#"formaction="/rewrites""#)
    );
}
