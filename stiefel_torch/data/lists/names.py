"""What the columns of a list are called, as patterns of `files.names.plain` names, and what their cells may say."""

START = r"(mbr)?start(date|time|dt)?|from(date)?|begin(date)?|indate|added|date(first)?added|(纳入|开始)日期"
END = r"(mbr)?end(date|time|dt|ing)?|to(date)?|thru|outdate|removed|dateremoved|(剔除|结束)日期"
AS_OF = r"(asof|report|holdings?|position|valuation)?date(time)?|asof|日期"
LIST_DATE = rf"{AS_OF}|(trade|rebalance|effective|cal)(date|dt)|day|year|month|ym|yyyymm|period"
OWNER = r"(index|universe|fund|portfolio|strategy|acc(oun)?t)(code|name|id|number|no)?|指数(代码|名称)"
GROUP = (r"groups?", r".*sector(name)?", r".*sector.*", r"industry(group)?", r".*(industry|行业).*")

WEIGHT = r"(index|portfolio|current)?weights?(pct|percent(age)?)?|wt|(pct|percent)?of(acct|account|portfolio|nav)|权重"
VALUE = r"(market|mkt|current|position)?val(ue)?|mv|(持仓|最新)?市值"
SHARES = r"shares|(share)?(qty|quantity)|units|(持仓|证券)?数量"
HELD = r"held|holdings?|positions?|column\d+"  # weights, if they are fractions
PRICE = r"(last|market|mkt|current|close|closing)?price|last|close"
SIDE = r"side|direction|longshort|ls|方向"

# Known to say nothing of who is listed, or of how much is held.
ABOUT = r".*(name|description|名称|简称)|security|company|exchange|currency|ccy|cik|founded|comments?|notes?"
ABOUT_HOLDINGS = rf"{ABOUT}|rank|trade|.*(cost|gain|loss|pn?l|change|chng|yield|dividend|reinvest|rating|price).*"

SIGNS = {"long": 1, "l": 1, "buy": 1, "多": 1, "short": -1, "s": -1, "sell": -1, "空": -1}
FLAGS = {*SIGNS, "0", "y", "n", "yes", "no", "true", "false", "x", "in", "out", "active", "inactive", "delisted"}
FLAGS |= {"current", "former"}
CHANGES = r"add(ed|ition)?|remov(ed?|al)|delet(ed?|ion)|drop(ped)?|join(ed)?|le(ave|ft)|exit(ed)?"
CASH = r"(usd|eur|gbp|chf|jpy|cny|inr|hkd|cad|aud)(cash)?|(total)?cash(and|cash|bal|equiv|usd|$).*|现金|可用资金"
TOTAL = r"(account|grand|portfolio|sub)?totals?|sum|合计|总计"

# Codes for an exchange, before or after a ticker. China's decide which stock a number is.
CHINESE_EXCHANGES = {"sh": "sh", "ss": "sh", "xshg": "sh", "sz": "sz", "xshe": "sz", "bj": "bj"}
OTHER_EXCHANGES = r"(u[snw]|ln)(\.equity)?|ns|bo|hk|to|ax|pa|de|ks|oq|[lnot]"
