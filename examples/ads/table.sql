create table campaign_views (
    campaign     text        not null,
    window_start timestamptz not null,
    views        bigint      not null,
    primary key (campaign, window_start)
);
