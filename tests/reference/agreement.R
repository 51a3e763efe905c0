# R's answers for post-hoc comparisons, partial correlations, agreement and sample sizes.
# Run from the project's root.
d <- read.csv("tests/data/traps.csv")
d$second <- d$age + 2 + 9 * sin(seq_len(nrow(d)))
d$third <- d$age * 0.9 + d$t + 7 * cos(seq_len(nrow(d)))
d$gappy <- ifelse(is.na(d$bm), NA, d$third)
for (v in c("age", "second", "third")) d[[paste0(v, "_band")]] <- findInterval(d[[v]], c(50, 62, 74))
lower <- function(p) p[lower.tri(p, diag = TRUE)]

games <- rstatix::games_howell_test(d, bm ~ stage, conf.level = 0.9, detailed = TRUE)
partial <- function(method) {
  own <- na.omit(d[c("bm", "t", "age", "stage")])
  held <- model.matrix(~ age + stage, own)[, -1]
  test <- ppcor::pcor.test(own$bm, own$t, held, method)
  limits <- tanh(atanh(test$estimate) + qnorm(c(0.025, 0.975)) / sqrt(test$n - 3 - test$gp))
  c(test$n, test$estimate, limits, test$p.value)
}
bands <- d[c("age_band", "second_band", "third_band")]
cohen <- function(power) {
  found <- psych::cohen.kappa(bands[1:2], w.exp = max(power, 1))
  if (power) c(found$weighted.kappa, found$var.weighted) else c(found$kappa, found$var.kappa)
}
gaps <- d$second - d$age
n <- length(gaps)
reach <- c(qnorm(0.975), qt(c(0.025, 0.975), n - 1, qnorm(0.975) * sqrt(n)) / sqrt(n))
icc <- psych::ICC(na.omit(d[c("age", "second", "gappy")]), lmer = FALSE)$results
cases <- unname(Hmisc::bsamsize(1 / 3, 0.2, fraction = 1 / 4, power = 0.9)[1])
# The continuity correction takes (1 / n1 + 1 / n2) / 2 from the difference.
corrected <- uniroot(\(n) n * (1 - (1 + 1 / 3) / (2 * n) / (1 / 3 - 0.2))^2 - cases, c(50, 999))$root

answers <- list(
  tukey = unname(TukeyHSD(aov(bm ~ stage, d))$stage),
  games_howell = unname(as.matrix(games[c("estimate", "conf.low", "conf.high", "df")])),
  games_howell_p = ptukey(games$statistic * sqrt(2), 3, games$df, lower.tail = FALSE),
  wilcoxon = lower(pairwise.wilcox.test(d$bm, d$stage, exact = FALSE)$p.value),
  proportions = lower(pairwise.prop.test(table(d$stage, d$y), p.adjust.method = "BH")$p.value),
  pearson = partial("pearson"),
  spearman = partial("spearman"),
  icc = unname(as.matrix(icc[c("ICC", "lower bound", "upper bound", "F")])),
  kappa = cohen(0),
  linear = cohen(1),
  quadratic = cohen(2),
  fleiss = irr::kappam.fleiss(bands)$value,
  bias = unname(c(mean(gaps), t.test(gaps)$conf.int)),
  upper_limit = mean(gaps) + sd(gaps) * reach,
  lowess = unname(do.call(rbind, lowess(d$second, d$third))),
  cohort = power.prop.test(p1 = 0.1, p2 = 0.2, power = 0.8)$n,
  unequal = unname(Hmisc::bsamsize(0.03, 0.06, fraction = 1 / 5, alpha = 0.01, power = 0.9)[1]),
  cases = cases,
  corrected = corrected
)
jsonlite::write_json(answers, "tests/reference/agreement.json", digits = 12, auto_unbox = TRUE)
