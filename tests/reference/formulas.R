# R's answers for formulas and expressions as its users write them, on simulated patients whose
# columns are named as in the survival package's vignettes.
# From the project's root: Rscript tests/reference/formulas.R
suppressMessages({library(survival); library(splines); library(dplyr); library(jsonlite)})
rcs <- rms::rcs
set.seed(15)
n <- 160
d <- data.frame(
  id = rep(1:80, each = 2), inst = sample(8, n, TRUE), age = sample(38:88, n, TRUE),
  sex = sample(2, n, TRUE), trt = rbinom(n, 1, 0.5), ph.ecog = sample(0:3, n, TRUE),
  karno = sample(seq(30, 100, 10), n, TRUE), bili = round(rlnorm(n), 4), bmi = round(rnorm(n, 27, 4), 3),
  wt.loss = replace(round(rnorm(n, 8, 10)), sample(n, 12), NA), p = round(runif(n, 0.05, 0.95), 3),
  packs = rbinom(n, 1, 0.65) * round(rexp(n, 0.05), 1), pyears = round(runif(n, 1, 9), 2),
  celltype = sample(c("adeno", "large", "smallcell", "squamous"), n, TRUE),
  icd = sample(c("I21.0", "I21.9", "I50.1", "J18.9", "J44.1", "E11.9"), n, TRUE),
  admitted = format(as.POSIXct("2020-01-01", "UTC") + sample(9000, n) * 3600, "%Y-%m-%d %H:%M"),
  tgroup = sample(3, n, TRUE)
)
eta <- (d$age - 60) / 30 + d$trt / 2 - (d$karno - 60) / 60
d <- mutate(d, time = ceiling(rexp(n, exp(eta) / 200)), status = rbinom(n, 1, 0.75),
            tstart = floor(time * runif(n) / 2), y = rbinom(n, 1, plogis(eta - 0.3)),
            events = rpois(n, pyears * exp(eta) / 3), sbp = round(130 + 8 * eta + rnorm(n, 0, 12)),
            left = format(as.Date(admitted) + time))
new <- mutate(d[1:4, ], age = c(20, 38, 61.5, 104), bili = c(0.01, 1, 2, 60))  # beyond the knots too

cox <- c(
  "Surv(time, status) ~ age + sex + wt.loss",
  "Surv(time, status == 1) ~ age + factor(ph.ecog) + strata(inst)",
  "Surv(time/365.25, status) ~ trt + celltype + karno",
  "Surv(time) ~ age + trt",
  "survival::Surv(time, status) ~ age + sex",
  "Surv(time = time, event = status) ~ age * sex",
  "Surv(time, status, type = 'right') ~ log(bili) + age",
  "Surv(tstart, time, status) ~ trt + karno",
  "Surv(tstart, time, status) ~ trt + karno:strata(tgroup)",
  "Surv(tstart, time, status) ~ karno + karno:log(tstart + 20)",
  "Surv(time, status) ~ age * strata(sex)",
  "Surv(time, status) ~ (age + trt) * strata(celltype)",
  "Surv(time, status) ~ celltype * strata(sex)",
  "Surv(time, status) ~ strata(sex) + celltype:strata(sex)",
  "Surv(time, status) ~ age:strata(sex, trt)",
  "Surv(time, status) ~ wt.loss + strata(sex, trt)",
  "Surv(time, status) ~ ns(age, df = 4) + sex",
  "Surv(time, status) ~ splines::ns(age, 3) * trt",
  "Surv(time, status) ~ ns(wt.loss, 3) + age",
  "Surv(time, status) ~ bs(log(bili), df = 5)",
  "Surv(time, status) ~ poly(age, 3) + trt",
  "Surv(time, status) ~ rms::rcs(age, 4) + trt",
  "Surv(time, status) ~ relevel(factor(celltype), ref = 'squamous') + karno",
  "Surv(time, status) ~ ordered(ph.ecog) + age",
  "Surv(time, status) ~ interaction(sex, trt)",
  "Surv(time, status) ~ I(age/10) + I(sex == 2)",
  "Surv(time, status) ~ cut(age, c(0, 50, 60, 70, 100))",
  "Surv(time, status) ~ offset(log(bili)) + age",
  "Surv(time, status) ~ age + trt + cluster(id)",
  "Surv(pmin(time, 365), status == 1 & time <= 365) ~ trt",
  "Surv(age, age + time/365.25, status) ~ trt + age",
  "Surv(as.numeric(as.Date(left) - as.Date(admitted)), status) ~ trt + I(as.Date(admitted) <= '2020-06-30')",
  "Surv(as.numeric(difftime(as.Date(left), as.Date(admitted), units = 'weeks')), status) ~ trt"
)
logistic <- c(
  "y ~ ns(age, 2)", "y ~ ns(age, 1) + trt", "y ~ ns(age, knots = c(50, 65))", "y ~ ns(packs, 4)",
  "y ~ ns(age, knots = 60, Boundary.knots = c(45, 80))",
  "y ~ ns(age, df = 3, Boundary.knots = quantile(age, c(0.05, 0.95)))",
  "y ~ ns(bili, knots = quantile(bili, 1:3/4))",
  "y ~ bs(age)", "y ~ bs(age, degree = 1, knots = c(55, 70))", "y ~ bs(age, df = 4, degree = 2)",
  "y ~ poly(age, 2) * trt", "y ~ poly(age, 1)", "y ~ poly(bili, degree = 2, raw = TRUE)",
  "y ~ poly(age, 2, raw = T)", "y ~ rcs(log(bili), 3)",
  "y ~ relevel(factor(ph.ecog), '2')", "y ~ relevel(as.factor(celltype), ref = 3)",
  "y ~ relevel(factor(age > 60), ref = 'TRUE')",
  "y ~ factor(sex, levels = 1:2, labels = c('Male', 'Female'))",
  "y ~ factor(ph.ecog, ordered = TRUE) * trt", "y ~ ordered(karno)", "y ~ ordered(sex)",
  "y ~ age:ordered(sex)", "y ~ ordered(celltype, levels = c('squamous', 'adeno', 'large', 'smallcell'))",
  "y ~ interaction(celltype, age > 60, sep = '_', drop = TRUE)",
  "y ~ cut(age, 4)", "y ~ cut(bmi, breaks = 3, labels = c('low', 'middle', 'high'))",
  "y ~ cut(bmi, quantile(bmi), include.lowest = TRUE)",
  "y ~ cut(bili, quantile(bili, 0:4/4), include.lowest = T)",
  "y ~ cut(bmi, quantile(bmi, probs = seq(0, 1, by = 0.2)), include.lowest = TRUE, labels = FALSE)",
  "y ~ cut(age, seq(30, 90, 20), right = F)", "y ~ factor(ntile(bili, 3))", "y ~ ntile(bili, 7)",
  "y ~ qlogis(p)", "y ~ offset(qlogis(p))", "y ~ plogis(bili) + trt", "y ~ trt - offset(p)",
  "y ~ I(age%/%10)", "y ~ I(ph.ecog %in% 2:3)", "y ~ I(bili/IQR(bili))",
  "y ~ as.numeric(factor(celltype))", "y ~ as.integer(cut(age, 3))", "y ~ as.numeric(age > 65)",
  "y ~ paste(sex, trt)", "y ~ substr(icd, 1, 1)", "y ~ grepl('^I2[0-5]', icd)", "y ~ as.character(ph.ecog)",
  "y ~ case_when(bmi < 25 ~ 'normal', bmi < 30 ~ 'over', TRUE ~ 'obese')",
  "y ~ dplyr::case_when(age > 70 ~ 1, TRUE ~ 0)", "y ~ ifelse(is.na(wt.loss), 0, wt.loss) + is.na(wt.loss)",
  "y ~ sin(2 * pi * inst/8) + cos(2 * pi * inst/8)", "I(sbp >= 140) ~ scale(age) + log2(bili)",
  "cbind(events, ph.ecog) ~ age + celltype", "cbind(ph.ecog, 3 - ph.ecog) ~ trt * sex"
)
linear <- c("sbp ~ poly(age, 4) + celltype", "log(sbp) ~ ns(bmi, 5) + factor(sex)", "sbp ~ 0 + ordered(ph.ecog)")
poisson <- c("events ~ ns(age, 3) + offset(log(pyears))", "events ~ trt + offset(log(pyears/1000))")

summarise <- function(fit, prediction) list(
  term = I(names(coef(fit))), estimate = I(unname(coef(fit))), std_error = I(unname(sqrt(diag(vcov(fit))))),
  # R replays a curve on new rows, but works out cut() and the like again from those rows alone.
  prediction = if (grepl("(ns|bs|poly)\\(", deparse1(formula(fit)))) suppressWarnings(unname(prediction))
)
generalised <- function(family) function(formula) {
  run <- \(...) glm(as.formula(formula), family, d, control = glm.control(1e-13, 100), ...)
  fit <- run(start = coef(run()))  # glm reports the variance of its last step but one
  summarise(fit, predict(fit, new, type = "response"))
}
hazards <- \(formula) summarise(coxph(as.formula(formula), d, eps = 1e-11, toler.chol = 1e-12), NULL)
each <- \(texts, answer) sapply(texts, answer, simplify = FALSE)

expressions <- c(
  "round(karno / 200, 1)", "round(bili, 3)", "round(-bmi, 2)", "round(age * 5, -1)", "round(age / 2)",
  "log(karno * 10, 10) >= 3", "log(karno / 5, base = 2) >= 3", "(age - 60) %/% 7", "p %/% 0.1",
  "trunc(wt.loss / 4) * sign(wt.loss)", "as.integer(bmi)", "findInterval(age, c(50, 60, 70))",
  "age %in% seq(40, 80, length.out = 5)", "age %in% seq(from = 80, to = 40, by = -8)", "age %in% 45:40",
  "factor(age > 60) == 'TRUE'", "as.logical(trt)", "paste0(celltype, '-', sex, trt == 1)",
  "nchar(celltype)", "toupper(substr(celltype, 2, 4))", "endsWith(icd, '.9')",
  "grepl('.9', icd, fixed = TRUE)", "grepl('^[ij][[:digit:]]1\\\\.', icd, ignore.case = TRUE)",
  "as.numeric(as.character(factor(karno)))", "as.numeric(factor(karno))", "ntile(bmi, 6)",
  "case_when(age < 50 ~ 1, sex == 1 ~ NA_real_, .default = 3)", "cut(bili * 1000, 5)",
  "as.Date(time, origin = '2020-01-01') > '2020-03-01'"
)
write_json(list(
  data = d, new = new,
  fits = list(cox = each(cox, hazards), logistic = each(logistic, generalised(binomial)),
              linear = each(linear, generalised(gaussian)), poisson = each(poisson, generalised(stats::poisson))),
  expressions = each(expressions, \(text) eval(str2lang(text), d))
), "tests/reference/formulas.json", auto_unbox = TRUE, digits = I(12), na = "null", null = "null", dataframe = "columns")
