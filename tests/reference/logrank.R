# R's answers for weighted, pairwise and trend log-rank tests.
# From the project's root: Rscript tests/reference/logrank.R
suppressMessages({library(survival); library(jsonlite)})
d <- read.csv("tests/data/traps.csv")
d$u <- d$t + d$bmi / 100 + d$age / 10000  # follow-up with hardly any ties
d$p <- d$w / 3 + d$bmi / 100
d$one <- 1
d$zero <- 0
d$row <- seq_len(nrow(d))
each <- function(cases, f) sapply(cases, f, simplify = FALSE)
line <- c(0, 1, 4)
pairs <- list(c("A", "B"), c("A", "C"), c("B", "C"))

# survdiff's weight is S^rho. Fleming and Harrington's S^rho (1 - S) is a difference of two such,
# and its square is a sum of three.
scores <- function(f, d, rho, gamma) {
  at <- function(rho) survdiff(f, d, rho = rho)
  u <- function(rho) rowSums(as.matrix(at(rho)$obs - at(rho)$exp))
  if (gamma == 0) return(list(u = u(rho), v = at(rho)$var))
  list(u = u(rho) - u(rho + 1), v = at(rho)$var - 2 * at(rho + 0.5)$var + at(rho + 1)$var)
}
chi_squared <- function(s) drop(s$u[-1] %*% solve(s$v[-1, -1], s$u[-1]))
powers <- list(c(0, 0), c(1, 0), c(0.5, 0), c(0, 1), c(1, 1))
formulas <- c("Surv(t, e) ~ stage", "Surv(u, e) ~ stage", "Surv(t, e) ~ stage + strata(trt)")
plain <- each(formulas, \(text) lapply(powers, \(power) {
  of <- function(d) scores(as.formula(text), d, power[1], power[2])
  s <- of(d)
  paired <- sapply(pairs, \(two) chi_squared(of(d[d$stage %in% two, ])))
  list(
    weighting = power, all = chi_squared(s), trend = sum(line * s$u)^2 / drop(line %*% s$v %*% line),
    pairs = paired, holm = p.adjust(pchisq(paired, 1, lower.tail = FALSE), "holm")
  )
}))

# A weighted test is the score test of a Cox model whose columns are multiplied by the weight of
# each time. That covers what survdiff lacks: Gehan's weights, entry, sampling weights and clusters.
by_cox <- function(case, d, weighting, columns) {
  names <- strsplit(case, " | ", fixed = TRUE)[[1]]
  d[c("from", "to", "layer", "mass", "unit")] <- d[names]
  rows <- do.call(rbind, lapply(split(d, d$layer), \(own) {
    curve <- survfit(Surv(from, to, e) ~ 1, own, weights = mass)
    rows <- survSplit(Surv(from, to, e) ~ ., own, cut = curve$time)
    k <- match(rows$to, curve$time)
    s <- c(1, curve$surv)[k]
    rows$emphasis <- switch(weighting, gehan = curve$n.risk[k], peto = s, late = 1 - s)
    rows
  }))
  rows$x <- rows$emphasis * columns(rows$stage)
  f <- Surv(from, to, e) ~ x + strata(layer)
  environment(f) <- environment()
  # The exact likelihood has the log-rank test's variance under ties.
  if (names[4] == "one" && names[5] == "row") {
    sets <- rows[paste(rows$layer, rows$to) %in% with(rows[rows$e == 1, ], paste(layer, to)), ]
    return(coxph(Surv(one, e) ~ x + strata(layer, to), sets, ties = "exact", iter.max = 0)$score)
  }
  drop(coxph(f, rows, weights = mass, cluster = unit, ties = "breslow")$rscore)
}
levels <- function(stage) outer(stage, sort(unique(stage))[-1], "==")
cases <- c(  # entry | exit | strata | weights | cluster
  "zero | t | one | one | row", "entry | t | trt | one | row", "zero | t | one | p | row",
  "entry | t | trt | p | row", "zero | t | one | p | site"
)
designs <- each(cases, \(case) each(c("gehan", "peto", if (endsWith(case, "one | row")) "late"), \(weighting) list(
  all = by_cox(case, d, weighting, levels),
  trend = by_cox(case, d, weighting, \(stage) line[match(stage, LETTERS)]),
  pairs = sapply(pairs, \(two) by_cox(case, d[d$stage %in% two, ], weighting, levels))
)))
stopifnot(all.equal(designs[[1]]$peto$all, survdiff(Surv(t, e) ~ stage, d, rho = 1)$chisq))

write_json(list(plain = plain, designs = designs), "tests/reference/logrank.json", digits = I(11), auto_unbox = TRUE)
