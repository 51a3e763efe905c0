# R's answers for predictions of a number, a count, ordered categories and a competing cause.
# From the project's root: Rscript tests/reference/outcome_kinds.R
suppressMessages({
  library(survival); library(rms); library(sandwich); library(riskRegression); library(pec)
  library(cmprsk); library(jsonlite)
})
d <- read.csv("tests/data/traps.csv")
n <- nrow(d)
d$risk <- plogis(-6 + 0.07 * d$age + 0.8 * d$trt)
d$u <- d$t + d$bmi / 100 + d$age / 10000 + seq_len(n) / 1e7  # follow-up without ties
d$mean <- 22 + d$age / 15 - d$trt
d$rate <- exp(2.5 - d$age / 70 + d$trt / 4)
tight <- glm.control(epsilon = 1e-14)
robust <- function(fit, k) unname(c(coef(fit)[k], sqrt(sandwich(fit)[k, k])))
line <- lm(bmi ~ mean, d, weights = w)
spline <- lm(bmi ~ rcs(mean, 4), d)
ends <- data.frame(mean = quantile(d$mean, c(0.005, 0.995)))
along <- model.matrix(delete.response(terms(spline)), ends)
number <- list(
  r_squared = with(d, 1 - sum((bmi - mean)^2) / sum((bmi - mean(bmi))^2)),
  rmse = with(d, sqrt(mean((bmi - mean)^2))),
  mae = robust(lm(abs(bmi - mean) ~ 1, d), 1),
  calibration_intercept = robust(lm(bmi ~ offset(mean), d), 1),
  calibration_slope = robust(lm(bmi ~ mean, d), 2),
  clustered = unname(c(coef(line)[2], sqrt(vcovCL(line, ~site, type = "HC0")[2, 2]))),
  smooth = unname(drop(along %*% coef(spline)) +
    outer(sqrt(diag(along %*% sandwich(spline) %*% t(along))), qnorm(c(0.5, 0.025, 0.975)))),
  lower_half = with(t.test(d$bmi[d$mean <= median(d$mean)]), unname(c(estimate, conf.int)))
)

count <- list(
  observed_expected = sum(d$t) / sum(d$rate),
  calibration_intercept = robust(glm(t ~ offset(log(rate)), poisson, d, control = tight), 1),
  calibration_slope = robust(glm(t ~ log(rate), poisson, d, control = tight), 2)
)

d$grade <- findInterval(d$t, c(3, 6, 10))
d$lp <- -qlogis(d$risk)
above <- function(shift) cbind(1, plogis(outer(d$lp + shift, c(0, -1.5, -2.5), "+")), 0)
loglik <- function(shift) {
  sum(log(above(shift)[cbind(1:n, d$grade + 1)] - above(shift)[cbind(1:n, d$grade + 2)]))
}
shift <- optimize(loglik, c(-3, 3), maximum = TRUE, tol = 1e-12)$maximum
refit <- lrm(grade ~ lp, d, eps = 1e-12)
category <- list(
  c_index = with(concordance(grade ~ lp, d), c(concordance, sqrt(var))),
  rps = mean((above(0)[, 2:4] - outer(d$grade, 1:3, ">="))^2),
  calibration_intercept = c(shift, 1 / sqrt(-optimHess(shift, loglik))),
  calibration_slope = unname(c(coef(refit)["lp"], sqrt(vcov(refit)["lp", "lp"])))
)

scored <- function(time) {
  d$time <- time
  found <- Score(list(d$risk), Hist(time, cause) ~ 1, d, times = 4.5, cause = 1, null.model = FALSE)
  incidence <- summary(survfit(Surv(time, factor(cause)) ~ 1, d), times = 4.5)$pstate[2]
  early <- ifelse(time > 4.5, 0, d$cause)
  slope <- crr(time, early, log(-log(1 - d$risk)), gtol = 1e-12)
  list(
    auc = with(found$AUC$score, c(AUC, se)), brier = with(found$Brier$score, c(Brier, se)),
    observed_expected = incidence / mean(d$risk),
    calibration_slope = unname(c(slope$coef, sqrt(slope$var))),
    c_index = with(
      concordance(Surv(ifelse(cause == 2, 100, time), cause == 1) ~ risk, d, reverse = TRUE),
      c(concordance, sqrt(var))
    )
  )
}
competing <- list(t = scored(d$t), u = scored(d$u))
halves <- survfit(Surv(t, factor(cause)) ~ I(risk > median(risk)), d)
competing$halves <- summary(halves, times = 4.5)$pstate[, 2]
competing$u$uno_c <- cindex(
  list(matrix(d$risk)), Hist(u, cause) ~ 1, d, eval.times = 4.5, cause = 1, cens.model = "marginal"
)$AppCindex[[1]]

write_json(
  list(number = number, count = count, category = category, competing = competing),
  "tests/reference/outcome_kinds.json", digits = I(11), auto_unbox = TRUE
)
