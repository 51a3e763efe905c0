# R's side of run.py: Rscript peers.R JOB DATA.csv prints the best time and the answer as JSON.
args <- commandArgs(trailingOnly = TRUE)
d <- as.data.frame(data.table::fread(args[2], na.strings = ""))
if (startsWith(args[1], "lasso_")) args[1] <- "lasso_wide"  # these differ only in their data
predictors <- grep("^(band|sex|region|flag|lab)", names(d), value = TRUE)
labs <- paste0("lab", 0:3)
model <- function(outcome) reformulate(predictors, outcome)
design <- function() model.matrix(model(NULL), d)[, -1]
estimates <- function(fit) c(coef(fit)[labs], sqrt(diag(vcov(fit)))[labs])
curve <- function() pROC::roc(d$death, d$risk, levels = 0:1, direction = "<")

packages <- c(states = "survival", mixed_linear = "lme4", frailty = "survival",
              hazards = "survival", cox = "survival", curves = "survival", concordance = "survival",
              auc = "pROC", bootstrap = "pROC", path = "glmnet", lasso = "glmnet", optimism = "rms",
              lasso_wide = "glmnet",
              imputation = "missForest", fine_gray = "cmprsk", competing_scores = "riskRegression",
              negative_binomial = "MASS", gee = "geepack",
              matching = "MatchIt", survey = "survey", stepwise = "stats", logistic = "stats")
suppressMessages(library(packages[[args[1]]], character.only = TRUE))
if (args[1] == "competing_scores") library(survival)  # Score calls Surv without importing it
if (args[1] == "hazards") fitted <- coxph(model("survival::Surv(days, death)"), d, x = TRUE)

jobs <- list(
  logistic = \() estimates(glm(model("death"), binomial, d)),
  negative_binomial = \() coef(summary(glm.nb(model("calls"), d)))["lab4", 1:2],
  gee = \() unlist(coef(summary(geeglm(model("fever"), binomial, d, id = id, corstr = "exchangeable")))["lab4", 1:2]),
  mixed_linear = \() {
    fit <- lmer(update(model("level"), . ~ . + (1 | site)), d)
    c(coef(summary(fit))["lab4", 1:2], VarCorr(fit)$site[1])
  },
  frailty = \() {
    fit <- coxph(update(model("Surv(days, death)"), . ~ . + frailty(site, distribution = "gaussian")), d)
    last <- length(coef(fit))
    c(coef(fit)[last], sqrt(fit$var[last, last]), fit$history[[1]]$theta)
  },
  cox = \() estimates(coxph(model("Surv(days, death)"), d)),
  survey = \() estimates(svyglm(model("death") |> update(. ~ . + days), family = quasibinomial,
                                svydesign(~site, strata = ~stratum, weights = ~weight, data = d))),
  curves = \() c(summary(survfit(Surv(days, death) ~ region, d), times = 14)$surv,
                 survdiff(Surv(days, death) ~ region, d)$chisq),
  hazards = \() cox.zph(fitted)$table[, "chisq"],
  concordance = \() with(concordance(Surv(days, death) ~ risk, d, reverse = TRUE),
                         concordance + c(0, -1, 1) * qnorm(0.975) * sqrt(var)),
  auc = \() ci.auc(curve())[c(2, 1, 3)],
  bootstrap = \() ci.auc(curve(), method = "bootstrap", boot.n = 200)[c(2, 1, 3)],
  path = \() glmnet(design(), d$death, "binomial")$beta[labs, 31],
  lasso = \() min(cv.glmnet(design(), d$death, family = "binomial")$cvm),
  stepwise = \() {
    fit <- step(do.call(glm, list(model("death"), binomial, quote(d))), direction = "both", trace = 0)
    c(length(coef(fit)), deviance(fit))
  },
  lasso_wide = \() {
    fit <- cv.glmnet(as.matrix(d[names(d) != "death"]), d$death, family = "binomial")
    c(min(fit$cvm), sum(abs(fit$glmnet.fit$beta[, 11])))
  },
  optimism = \() {
    fit <- lrm(model("death"), d, x = TRUE, y = TRUE)
    (1 + validate(fit, B = 200)["Dxy", c("index.orig", "index.corrected")]) / 2
  },
  imputation = \() {
    x <- type.convert(d[grep("^x", names(d))], as.is = FALSE)
    errors <- as.matrix(missForest(x)$ximp[1:24] - d[grep("^true_", names(d))])
    sqrt(mean(errors[is.na(x[1:24])]^2))
  },
  competing_scores = \() {
    found <- Score(list(d$risk), Hist(time, cause) ~ 1, d, times = 0.5, cause = 1, null.model = FALSE)
    auc <- found$AUC$score; brier <- found$Brier$score
    c(auc$AUC, brier$Brier, auc$lower, brier$lower, auc$upper, brier$upper)
  },
  matching = \() {
    m <- matchit(reformulate(predictors, "treated"), d, link = "linear.logit", caliper = 0.2)
    with(summary(m, pair.dist = FALSE), c(sum.matched[2:6, "Std. Mean Diff."], nn["Matched", ]))
  },
  states = \() {
    went <- !is.na(d$icu_day)
    ending <- ifelse(d$death == 1, "Dead", ifelse(is.na(d$home_day), "None", "Home"))
    id <- c(seq_along(went), which(went))
    start <- c(numeric(nrow(d)), d$icu_day[went])
    stop <- c(ifelse(went, d$icu_day, d$days), d$days[went])
    state <- factor(c(ifelse(went, "ICU", ending), ending[went]), c("None", "ICU", "Dead", "Home"))
    with(summary(survfit(Surv(start, stop, state) ~ 1, id = id), times = 7), c(pstate, std.err))
  },
  # At its default tolerance, crr stops about 1e-5 short of the maximum.
  fine_gray = \() with(crr(d$time, d$cause, d[1:10], gtol = 1e-10), c(coef, sqrt(diag(var))))
)

set.seed(1)
seconds <- c()
while (length(seconds) < (if (nrow(d) > 600) 3 else 20) && sum(seconds) < 8) {
  start <- Sys.time()
  answer <- jobs[[args[1]]]()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat("\n", jsonlite::toJSON(list(seconds = min(seconds), answer = I(unname(answer))),
                           auto_unbox = TRUE, digits = NA), "\n")
